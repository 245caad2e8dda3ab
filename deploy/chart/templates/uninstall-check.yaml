{{- /* `helm template` has no cluster to look in, and so leaves all this out: `kubectl apply` would run the Jobs at once. */}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}
{{- $release := list .Release.Namespace .Release.Name (toString .Release.Revision) }}
{{- if .Values.migrationRunner.enabled }}
{{- $workload := include "podtender.workloadOf" (list . "migration-runner") }}
{{- $check := dict "name" "uninstall-check" "hook" "pre-delete" "account" $workload }}
{{- range include "podtender.workloads" . | fromJsonArray }}{{ if eq .name $workload }}{{ $_ := set $check "values" .values }}{{ end }}{{ end }}
# Refuses `helm uninstall` while there are Migrators, and names them. `--no-hooks` skips it.
{{ include "podtender.checkJob" (list . (set $check "args" (concat (list "migrations" "check-uninstall") $release .Values.namespaces))) }}
{{- end }}
{{- $checks := list }}
{{- $command := concat (list "disks" "check-removal") $release }}
{{- if .Values.diskServer.enabled }}
{{- $checks = append $checks (dict "name" "disks-check" "hook" "pre-delete" "args" $command) }}
{{- end }}
{{- with lookup "apps/v1" "DaemonSet" .Release.Namespace (include "podtender.name" (list . "disk-holder")) }}
{{- $check := dict "name" "disks-upgrade-check" "hook" "pre-upgrade" "args" (append $command "--upgrade") }}
{{- $spec := include "podtender.podSpec" (list $ "disk-holder" $.Values.diskServer) | fromYaml }}
{{- $placement := pick $spec "nodeSelector" "affinity" "tolerations" | toJson }}
{{- if not $.Values.diskServer.enabled }}
{{- $checks = append $checks $check }}
{{- else if ne $placement (pick .spec.template.spec "nodeSelector" "affinity" "tolerations" | toJson) }}
{{- $checks = append $checks (set $check "args" (concat $check.args (list "--placement" $placement))) }}
{{- end }}
{{- end }}
{{- range $checks }}
{{- $named := list $ .name }}
{{- $name := include "podtender.name" $named }}
{{- $clusterName := printf "%s-%s" $name $.Release.Namespace }}
{{- $annotations := dict "helm.sh/hook" .hook "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
---
# Refuses to take a disk-holder off a node where pods have disks mounted, and names the pods. `--no-hooks` skips it.
{{ include "podtender.checkJob" (list $ (set (set . "account" .name) "values" $.Values.watcher)) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "podtender.metadata" $named | nindent 2 }}
  annotations: {{ toJson $annotations }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: {{ $clusterName }}, annotations: {{ toJson $annotations }} }
rules:
  - { apiGroups: [''], resources: [persistentvolumes, pods], verbs: [list] }
  {{- if has "--placement" .args }}
  - { apiGroups: [''], resources: [nodes], verbs: [list] }
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: {{ $clusterName }}, annotations: {{ toJson $annotations }} }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName }} }
subjects: [{ kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace }} }]
{{- end }}
{{- end }}

{{/* A hook that runs a command of podtender's. Takes (list $ check). */}}
{{- define "podtender.checkJob" -}}
{{- $root := first . }}
{{- $check := last . }}
{{- $named := list $root $check.name }}
{{- $pod := append $named $check.values -}}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "podtender.metadata" $named | nindent 2 }}
  annotations:
    helm.sh/hook: {{ $check.hook }}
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
      serviceAccountName: {{ include "podtender.name" (list $root $check.account) }}
      containers:
        - name: check
          {{- include "podtender.image" (list $root $root.Values.image) | nindent 10 }}
          args: {{ toJson $check.args }}
          resources: {{- toYaml $check.values.resources | nindent 12 }}
          securityContext: {{- include "podtender.containerSecurity" $root | nindent 12 }}
{{- if $root.Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "podtender.metadata" $named | nindent 2 }}
  {{- if eq $check.hook "pre-upgrade" }}
  annotations: { helm.sh/hook: pre-upgrade, helm.sh/hook-weight: '-1', helm.sh/hook-delete-policy: 'before-hook-creation,hook-succeeded' }
  {{- end }}
spec:
  podSelector:
    matchLabels: {{- include "podtender.selector" $named | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress: {{- toYaml $root.Values.networkPolicy.egress | nindent 4 }}
{{- end }}
{{- end }}
