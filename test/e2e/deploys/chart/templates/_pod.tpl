{{- define "schema" }}{{ .Values.schema | default .Values.build }}{{ end }}

{{- define "script" -}}
{{- if .Values.databaseStartsIn }}
test -e /db/up || exit 1
{{- end }}
({{ .Values.migration }}) || { echo 'failed {{ include "schema" . }}' | tee -a /db/journal; exit 1; }
echo 'migrated {{ include "schema" . }}' >>/db/journal
{{- end }}

{{- define "pod" -}}
terminationGracePeriodSeconds: 1
volumes:
  - { name: db, hostPath: { path: {{ quote .root.Values.journal }} } }
  - { name: sql, configMap: { name: {{ .sql | default "sql" }} } }
containers:
  - name: app
    image: sandbox.local/demo:1
    command: [sh, -c, {{ quote .run }}]
    env: [{ name: BUILD, value: {{ include "schema" .root | quote }} }]
    volumeMounts: [{ name: db, mountPath: /db }, { name: sql, mountPath: /sql }]
    {{- with .probe }}
    readinessProbe: {{ merge . (dict "periodSeconds" 1 "timeoutSeconds" 20) | toJson }}
    {{- end }}
{{- end }}

{{- define "template" -}}
metadata:
  labels: { app: shop, role: {{ .role }} }
  annotations:
    checksum/sql: {{ include "script" .root | sha256sum }}
    podtender.io/release-id: {{ quote .root.Values.build }}
    {{- if .root.Values.exclusive }}
    podtender.io/exclusive: 'true'
    {{- end }}
    migrations.coderanger.net/required: {{ quote .root.Values.required }}
spec: {{- include "pod" . | nindent 2 }}
{{- end }}
