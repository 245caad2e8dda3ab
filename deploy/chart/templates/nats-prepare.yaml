{{- with include "podtender.preparedSecrets" . | fromJsonArray }}
{{- $named := list $ "nats-prepare" }}
{{- $names := list }}
{{- range . }}
{{- $names = append $names (include "podtender.name" (list $ .)) }}
---
# `podtender nats prepare` fills it.
apiVersion: v1
kind: Secret
metadata: {{- include "podtender.metadata" (list $ .) | nindent 2 }}
{{- end }}
{{- $workload := include "podtender.preparingWorkload" $ | fromJson }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "podtender.metadata" $named | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "podtender.metadata" $named | nindent 2 }}
rules:
  - { apiGroups: [''], resources: [secrets], verbs: [get, update], resourceNames: {{ toJson $names }} }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "podtender.metadata" $named | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "podtender.name" $named }} }
subjects:
  {{- range list "nats-prepare" $workload.name | compact }}
  - { kind: ServiceAccount, name: {{ include "podtender.name" (list $ .) }}, namespace: {{ quote $.Release.Namespace }} }
  {{- end }}
{{- if include "podtender.natsUsesTls" $ }}
{{- $pod := append $named (default $.Values.watcher $workload.values) }}
---
# Renews NATS's certificate once a third of its life is over.
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "podtender.metadata" (list $ "nats-renew") | nindent 2 }}
spec:
  schedule: '17 3 * * 2'
  concurrencyPolicy: Replace
  successfulJobsHistoryLimit: 0
  jobTemplate:
    spec:
      activeDeadlineSeconds: 3600
      template:
        metadata:
          labels: {{- include "podtender.podLabels" $pod | nindent 12 }}
          # A mesh's proxy would keep the Job running.
          annotations: { sidecar.istio.io/inject: 'false', linkerd.io/inject: disabled }
        spec:
          {{- include "podtender.podSpec" $pod | nindent 10 }}
          restartPolicy: Never
          serviceAccountName: {{ include "podtender.name" $named }}
          containers: [{{ include "podtender.prepareContainer" (list $ (last $pod)) | fromYaml | toJson }}]
{{- if $.Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "podtender.metadata" $named | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "podtender.selector" $named | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress: {{- toYaml $.Values.networkPolicy.egress | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
