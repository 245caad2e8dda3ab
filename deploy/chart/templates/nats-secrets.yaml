{{- if .Values.nats.enabled }}
{{- $users := include "podtender.natsUsers" . | fromJson | keys }}
{{- $secrets := dict }}
{{- if not .Values.nats.existingSecret }}
{{- $_ := set $secrets "nats" (append (without $users "reader") "route") }}
{{- /* Apart from the rest, so that the right to read it gives no more than reading the bus. */}}
{{- if not .Values.nats.existingReaderSecret }}{{ $_ := set $secrets "nats-reader" (list "reader") }}{{ end }}
{{- end }}
{{- range $component, $keys := $secrets }}
{{- $named := list $ $component }}
{{- $kept := (lookup "v1" "Secret" $.Release.Namespace (include "podtender.name" $named)).data | default dict }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "podtender.metadata" $named | nindent 2 }}
data:
  {{- range sortAlpha $keys }}
  {{ quote . }}: {{ get $kept . | default (randAlphaNum 32 | b64enc) }}
  {{- end }}
{{- end }}
{{- end }}
