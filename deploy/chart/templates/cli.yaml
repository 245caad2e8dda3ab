{{- $named := list . "cli" }}
{{- $nats := .Values.nats }}
{{- $secret := include "podtender.natsSecretRef" (list . "reader") | fromYaml }}
{{- $bus := dict "user" $secret.key "secret" $secret.name }}
{{- if include "podtender.copiesReader" . }}{{ $_ := set $bus "secret" (include "podtender.name" (list . "nats-reader")) }}{{ end }}
{{- if include "podtender.natsUsesTls" . }}{{ $_ := set $bus "caSecret" (include "podtender.name" (list . "nats-ca")) }}{{ end }}
{{- $pods := list }}
{{- if $nats.enabled }}
{{- range until (int $nats.replicas) }}{{ $pods = append $pods (printf "%s-%d" (include "podtender.name" (list $ "nats")) .) }}{{ end }}
{{- $_ := set $bus "pods" $pods }}
{{- else }}
{{- $_ := merge $bus (pick $nats.external "url" "auth" "caSecret" "certSecret") }}
{{- end }}
# How the command line finds this release's bus, and what `podtender explain` needs to decide as its services do.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "podtender.metadata" $named | nindent 2 }}
data:
  bus.json: {{ toJson $bus | quote }}
  release.json: {{ include "podtender.description" . | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "podtender.metadata" $named | nindent 2 }}
rules:
  - { apiGroups: [''], resources: [configmaps], verbs: [list] }
  - { apiGroups: [''], resources: [secrets], verbs: [get], resourceNames: {{ list $bus.secret $bus.caSecret $bus.certSecret | compact | uniq | toJson }} }
  {{- with $pods }}
  - { apiGroups: [''], resources: [pods], verbs: [get], resourceNames: {{ toJson . }} }
  - { apiGroups: [''], resources: [pods/portforward], verbs: [get, create], resourceNames: {{ toJson . }} }
  {{- end }}
{{- with .Values.cli.subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "podtender.metadata" $named | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "podtender.name" $named }} }
subjects: {{- toYaml . | nindent 2 }}
{{- end }}
