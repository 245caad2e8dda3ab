{{- if .Values.diskProvisioner.enabled }}
{{- $named := list . "disk-provisioner" }}
{{- range .Values.diskProvisioner.storageClasses }}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{ quote .name }}
  labels: {{- include "podtender.labels" $named | nindent 4 }}
  {{- if .default }}
  annotations: { storageclass.kubernetes.io/is-default-class: "true" }
  {{- end }}
provisioner: blobdisk.podtender.io
allowVolumeExpansion: {{ dig "allowVolumeExpansion" true . }}
{{- with omit . "name" "default" "allowVolumeExpansion" }}
{{ toYaml . }}
{{- end }}
{{- end }}
{{- /* A volume has no namespace, so Kubernetes keeps its Events in `default`. */}}
{{- if and .Values.namespaces (not (has "default" .Values.namespaces)) }}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "events") "verbs" (list "create")) }}
{{- $name := printf "%s:%s" .Release.Namespace (include "podtender.name" $named) }}
{{- include "podtender.role" (dict "named" $named "name" $name "namespace" "default" "rules" $rules) }}
{{- end }}
{{- end }}
