{{- /* Kubernetes adds these rules to its own roles view, edit and admin. Neither may write a Migrator's status. */}}
{{- if and .Values.userRoles.enabled .Values.migrationRunner.enabled }}
{{- $roles := dict "view" (list "view" "edit" "admin") "edit" (list "edit" "admin") }}
{{- $verbs := dict "view" (list "get" "list" "watch") "edit" (list "create" "update" "patch" "delete" "deletecollection") }}
{{- range $role, $aggregatedTo := $roles }}
{{- $named := list $ (printf "migrators-%s" $role) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s:%s" $.Release.Namespace (include "podtender.name" $named) | quote }}
  labels:
    {{- include "podtender.labels" $named | nindent 4 }}
    {{- range $aggregatedTo }}
    rbac.authorization.k8s.io/aggregate-to-{{ . }}: 'true'
    {{- end }}
rules:
  - { apiGroups: [migrations.coderanger.net], resources: [migrators], verbs: {{ get $verbs $role | toJson }} }
{{- end }}
{{- end }}
