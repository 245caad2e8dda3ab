{{/* What every pod has in common. These take (list $ component values). */}}
{{- define "podtender.podLabels" -}}
{{- $own := include "podtender.labels" (initial .) | fromYaml -}}
{{- toYaml (merge $own (last .).podLabels) -}}
{{- end }}

{{- define "podtender.podSpec" -}}
{{- $root := first . -}}
{{- $values := last . -}}
# A Service's variables could be taken for settings.
enableServiceLinks: false
{{- $security := $root.Values.podSecurityContext }}
{{- /* OpenShift gives each namespace its own ids, and refuses the chart's. */}}
{{- if and (include "podtender.onOpenShift" $root) $security.seccompProfile (eq (toString $security.runAsUser) "65532") }}
{{- $security = omit $security "runAsUser" "runAsGroup" "fsGroup" }}
{{- end }}
securityContext: {{- toYaml $security | nindent 2 }}
nodeSelector: {{- merge dict (default dict $values.nodeSelector) (dict "kubernetes.io/os" "linux") | toYaml | nindent 2 }}
{{- with $root.Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $key := list "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
{{- with index $values $key }}
{{ toYaml (dict $key .) }}
{{- end }}
{{- end }}
{{- if not $values.topologySpreadConstraints }}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "podtender.selector" (initial .) | nindent 8 }}
{{- end }}
{{- end }}

{{- define "podtender.onOpenShift" -}}
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}true{{ end -}}
{{- end }}

{{/* Takes (list $ name image). */}}
{{- define "podtender.container" -}}
name: {{ index . 1 }}
{{ include "podtender.image" (list (first .) (last .)) }}
startupProbe:
  httpGet: { path: /healthz, port: http }
  periodSeconds: 1
  failureThreshold: 120
livenessProbe:
  httpGet: { path: /healthz, port: http }
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: { path: /readyz, port: http }
  periodSeconds: 3
  timeoutSeconds: 3
securityContext: {{- include "podtender.containerSecurity" . | nindent 2 }}
{{- end }}

{{/* Takes (list target fields). */}}
{{- define "podtender.replaceFields" -}}
{{- range $key, $value := last . -}}
{{- if kindIs "invalid" $value }}{{ $_ := unset (first $) $key }}{{ else }}{{ $_ := set (first $) $key $value }}{{ end -}}
{{- end -}}
{{- end }}

{{- define "podtender.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
{{- end }}

{{- define "podtender.disruptionBudget" -}}
{{- if dig "podDisruptionBudget" "enabled" false (last .) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "podtender.metadata" (initial .) | nindent 2 }}
spec:
  maxUnavailable: {{ (last .).podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "podtender.selector" (initial .) | nindent 6 }}
{{- end }}
{{- end }}

{{/* Takes a map of settings by their camel-case names. */}}
{{- define "podtender.settingsEnv" -}}
{{- range $key, $value := . }}
- name: PODTENDER_{{ snakecase $key | upper }}
  {{- if kindIs "slice" $value }}
  value: {{ join "," $value | quote }}
  {{- else if kindIs "string" $value }}
  value: {{ quote $value }}
  {{- else }}
  value: {{ toJson $value | quote }}
  {{- end }}
{{- end }}
{{- end }}
