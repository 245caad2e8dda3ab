{{- /* `helm template` has no cluster to look in, and so leaves this out: `kubectl apply` would run the Job at once. */}}
{{- if and .Values.migrationRunner.enabled (lookup "v1" "Namespace" "" "kube-system") }}
{{- $workload := include "podtender.workloadOf" (list . "migration-runner") }}
{{- $values := dict }}
{{- range include "podtender.workloads" . | fromJsonArray }}{{ if eq .name $workload }}{{ $values = .values }}{{ end }}{{ end }}
{{- $pod := list . "uninstall-check" $values }}
# Refuses `helm uninstall` while there are Migrators, and names them. `--no-hooks` skips it.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "podtender.metadata" (list . "uninstall-check") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 120
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels: {{- include "podtender.podLabels" $pod | nindent 8 }}
      # A mesh's proxy would keep the Job running.
      annotations: { sidecar.istio.io/inject: 'false', linkerd.io/inject: disabled }
    spec:
      {{- include "podtender.podSpec" $pod | nindent 6 }}
      restartPolicy: Never
      serviceAccountName: {{ include "podtender.name" (list . $workload) }}
      containers:
        - name: check
          {{- include "podtender.image" (list . .Values.image) | nindent 10 }}
          args: {{ concat (list "migrations" "check-uninstall" .Release.Namespace .Release.Name (toString .Release.Revision)) .Values.namespaces | toJson }}
          resources: {{- toYaml $values.resources | nindent 12 }}
          securityContext: {{- include "podtender.containerSecurity" . | nindent 12 }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "podtender.metadata" (list . "uninstall-check") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "podtender.selector" (list . "uninstall-check") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress: {{- toYaml .Values.networkPolicy.egress | nindent 4 }}
{{- end }}
{{- end }}
