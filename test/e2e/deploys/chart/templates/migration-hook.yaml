{{- if .Values.migrationHook }}
{{- /* It runs after the first install, when the database is there, and before the release's own ConfigMap is upgraded. */}}
{{- $hook := dict "helm.sh/hook" "post-install,pre-upgrade" }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: sql-hook
  annotations: {{ merge (dict "helm.sh/hook-weight" "-1") $hook | toJson }}
data:
  migrate.sh: {{ include "script" . | quote }}
---
apiVersion: batch/v1
kind: Job
metadata: { name: migrate, annotations: {{ toJson $hook }} }
spec:
  backoffLimit: 2
  template:
    {{- $pod := include "pod" (dict "root" . "sql" "sql-hook" "run" "echo as $DB_ROLE >>/db/journal; sh /sql/migrate.sh") | fromYaml }}
    {{- $container := first $pod.containers }}
    {{- $_ := set $container "env" (append $container.env (dict "name" "DB_ROLE" "value" "owner")) }}
    spec: {{ set $pod "restartPolicy" "Never" | toJson }}
{{- end }}
