{{- /* A role and its binding; a ClusterRole when there is no namespace. */ -}}
{{- define "podtender.role" -}}
{{- if .rules }}
{{- $root := first .named }}
{{- $kind := ternary "Role" "ClusterRole" (hasKey . "namespace") }}
{{- $metadata := dict "name" .name "labels" (include "podtender.labels" .named | fromYaml) | merge (pick . "namespace") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml .rules | replace "RELEASE" (include "podtender.fullname" $root) | replace "NAMESPACE" $root.Release.Namespace | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote .name }} }
subjects:
  - { kind: ServiceAccount, name: {{ include "podtender.workloadOf" .named | list $root | include "podtender.name" }}, namespace: {{ quote $root.Release.Namespace }} }
{{- end }}
{{- end }}

{{- range include "podtender.workloads" . | fromJsonArray }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "podtender.metadata" (list $ .name) | nindent 2 }}
  {{- with .values.serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- $watchVerbs := (.Files.Get "access.json" | fromJson).watchVerbs }}
{{- range include "podtender.services" . | fromJsonArray }}
{{- $named := list $ .name }}
{{- $name := include "podtender.name" $named }}
{{- $workloadRules := .workloadRules }}
{{- $clusterRules := default list .clusterRules }}
{{- /* Its other rights are for evictions. */}}
{{- if and (eq .name "disk-attacher") (eq (toString .values.settings.keepFailedPods) "true") }}{{ $workloadRules = list (first $workloadRules) }}{{ end }}
{{- if eq .name "watcher" }}
{{- range $resource, $clusterScoped := include "podtender.watched" $ | fromJson }}
{{- $parts := splitList "." $resource }}
{{- $rule := dict "apiGroups" (list (join "." (rest $parts))) "resources" (list (first $parts)) "verbs" $watchVerbs }}
{{- if $clusterScoped }}{{ $clusterRules = append $clusterRules $rule }}{{ else }}{{ $workloadRules = append $workloadRules $rule }}{{ end }}
{{- end }}
{{- end }}
{{- include "podtender.role" (dict "named" $named "name" $name "namespace" $.Release.Namespace "rules" .ownRules) }}
{{- /* Outside its own namespace a name must not meet that of another release. */}}
{{- $sharedName := printf "%s:%s" $.Release.Namespace $name }}
{{- range $.Values.namespaces }}
{{- include "podtender.role" (dict "named" $named "name" $sharedName "namespace" . "rules" $workloadRules) }}
{{- else }}
{{- $clusterRules = concat $workloadRules $clusterRules }}
{{- end }}
{{- include "podtender.role" (dict "named" $named "name" $sharedName "rules" $clusterRules) }}
{{- end }}
