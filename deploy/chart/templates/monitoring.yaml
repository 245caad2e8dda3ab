{{- define "podtender.labelledMetadata" -}}
{{- $metadata := include "podtender.metadata" (initial .) | fromYaml -}}
{{- toYaml (merge $metadata (dict "labels" (last .).labels)) -}}
{{- end }}

{{- with .Values.monitoring }}
{{- if .serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "podtender.labelledMetadata" (list $ "metrics" .serviceMonitor) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "podtender.selector" (list $ "") | nindent 6 }}
  endpoints:
    - { port: http, path: /metrics, interval: {{ .serviceMonitor.interval }} }
{{- end }}
{{- if .alertRules.enabled }}
{{- $enabled := list }}
{{- range include "podtender.services" $ | fromJsonArray }}{{ $enabled = append $enabled .name }}{{ end }}
{{- $groups := list }}
{{- range ($.Files.Get "alerts.yaml" | replace "RELEASE_NAMESPACE" $.Release.Namespace | fromYaml).groups }}
{{- if or (eq .name "podtender") (has (trimPrefix "podtender-" .name) $enabled) }}{{ $groups = append $groups . }}{{ end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "podtender.labelledMetadata" (list $ "alerts" .alertRules) | nindent 2 }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- if .dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "podtender.labelledMetadata" (list $ "dashboard" .dashboard) | nindent 2 }}
data:
  podtender.json: | {{- $.Files.Get "dashboard.json" | replace "RELEASE_NAMESPACE" $.Release.Namespace | nindent 4 }}
{{- end }}
{{- end }}
