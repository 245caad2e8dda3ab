{{- /*
The pod that holds a node's block devices while its disk-server restarts. It has no code of podtender's: it runs the
script that the server leaves for each disk. A node's volumes end with it, so an upgrade changes nothing in its template.
*/}}
{{- if .Values.diskServer.enabled }}
{{- $named := list . "disk-holder" }}
{{- $values := .Values.diskHolder }}
{{- $shared := include "podtender.nodeService" . | fromYaml }}
{{- $dir := include "podtender.diskServerDir" . }}
{{- $container := include "podtender.image" (list . $shared.image) | fromYaml }}
{{- with lookup "apps/v1" "DaemonSet" .Release.Namespace (include "podtender.name" $named) }}
{{- /* An image that has never run may be a mistake. */}}
{{- if .status.numberReady }}{{ $_ := set $container "image" (first .spec.template.spec.containers).image }}{{ end }}
{{- end }}
{{- with $values.image }}{{ $_ := set $container "image" . }}{{ end }}
{{- $spec := include "podtender.podSpec" (list . "disk-holder" .Values.diskServer) | fromYaml }}
{{- include "podtender.replaceFields" (list $spec $shared.pod) }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "podtender.metadata" $named | nindent 2 }}
spec:
  updateStrategy: { type: OnDelete }
  selector:
    matchLabels: {{- include "podtender.selector" $named | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "podtender.selector" $named | fromYaml) .Values.diskServer.podLabels | toYaml | nindent 8 }}
      annotations: {{- merge dict (default dict $values.podAnnotations) $shared.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- toYaml $spec | nindent 6 }}
      serviceAccountName: {{ include "podtender.name" (list . "disk-server") }}
      automountServiceAccountToken: false
      containers:
        - name: disk-holder
          {{- merge $container $shared.container | toYaml | nindent 10 }}
          workingDir: {{ quote $dir }}
          command:
            - bash
            - -c
            - |
              hash qemu-nbd nbdfuse losetup setpriv perl || exit
              trap exit TERM
              [ -p holder ] || mkfifo -m 600 holder
              while read -r session; do bash "$PWD/$session/hold" </dev/null & done <>holder
          resources: {{- default dict $values.resources | toYaml | nindent 12 }}
          volumeMounts:
            - { name: dev, mountPath: /dev }
            - { name: state, mountPath: {{ quote $dir }} }
      volumes:
        - { name: dev, hostPath: { path: /dev, type: Directory } }
        - { name: state, hostPath: { path: {{ quote $dir }}, type: DirectoryOrCreate } }
{{- end }}
