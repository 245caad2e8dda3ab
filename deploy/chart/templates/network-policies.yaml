{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $nats := dict "podSelector" (dict "matchLabels" (include "podtender.selector" (list . "nats") | fromYaml)) }}
{{- range include "podtender.workloads" . | fromJsonArray }}
{{- $own := include "podtender.ownOfWorkload" (list $ .) | fromYaml }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "podtender.metadata" (list $ .name) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "podtender.selector" (list $ .name) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: {{ default 8080 $own.httpPort }} }]
      {{- with $policy.metricsClients }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- with $own.ingress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  egress: {{- prepend (concat $policy.egress (default list $own.egress)) (dict "to" (list $nats) "ports" (list (dict "port" 4222))) | toYaml | nindent 4 }}
{{- end }}
{{- if .Values.nats.enabled }}
{{- $ours := dict "podSelector" (dict "matchLabels" (include "podtender.selector" (list . "") | fromYaml)) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "podtender.metadata" (list . "nats") | nindent 2 }}
spec:
  {{- toYaml $nats | nindent 2 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: 4222 }]
      from: {{- prepend $policy.natsClients $ours | toYaml | nindent 8 }}
    - ports: [{ port: 6222 }]
      from: [{{ toJson $nats }}]
  egress: {{- prepend $policy.egress (dict "to" (list $nats) "ports" (list (dict "port" 6222))) | toYaml | nindent 4 }}
{{- end }}
{{- end }}
