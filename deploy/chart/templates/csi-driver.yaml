{{- if .Values.diskAttacher.enabled }}
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: blobdisk.podtender.io
  labels: {{- include "podtender.labels" (list . "disk-attacher") | nindent 4 }}
spec:
  # The blob's lease keeps a disk to one node.
  attachRequired: false
  volumeLifecycleModes: [Persistent]
  fsGroupPolicy: File
  # So that a pod can be told when its volume stalls or fails.
  podInfoOnMount: true
  # This is how a renewed SAS reaches the node.
  requiresRepublish: true
{{- end }}
