{{- /* What some providers ask for before they let the pods start. */}}
{{- $classes := list }}
{{- $privileged := list }}
{{- range include "podtender.workloads" . | fromJsonArray }}
{{- $classes = append $classes (default "" .values.priorityClassName) }}
{{- if (first .services).onEveryNode }}{{ $privileged = append $privileged .name }}{{ end }}
{{- end }}
{{- $critical := list }}
{{- range list "system-node-critical" "system-cluster-critical" }}
{{- if has . (append $classes $.Values.nats.priorityClassName) }}{{ $critical = append $critical . }}{{ end }}
{{- end }}
{{- if and $critical (ne .Release.Namespace "kube-system") }}
---
# GKE admits pods of these classes outside kube-system only where a quota names them. It limits nothing.
apiVersion: v1
kind: ResourceQuota
metadata: {{- include "podtender.metadata" (list . "critical-pods") | nindent 2 }}
spec:
  hard: { pods: 1G }
  scopeSelector:
    matchExpressions:
      - { scopeName: PriorityClass, operator: In, values: {{ toJson $critical }} }
{{- end }}
{{- if include "podtender.onOpenShift" . }}
{{- $rule := dict "apiGroups" (list "security.openshift.io") "resources" (list "securitycontextconstraints") "resourceNames" (list "privileged") "verbs" (list "use") }}
{{- range $privileged }}
{{- include "podtender.role" (dict "named" (list $ .) "name" (include "podtender.name" (list $ (print . "-scc"))) "namespace" $.Release.Namespace "rules" (list $rule)) }}
{{- end }}
{{- end }}
