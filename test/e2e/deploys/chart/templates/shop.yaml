apiVersion: v1
kind: ConfigMap
metadata: { name: sql }
data:
  migrate.sh: {{ include "script" . | quote }}
---
apiVersion: apps/v1
kind: {{ .Values.kind }}
metadata: { name: web }
spec:
  {{- if ne .Values.kind "DaemonSet" }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  {{- if eq .Values.kind "Deployment" }}
  strategy: {{ toJson .Values.strategy }}
  {{- end }}
  selector:
    matchLabels: { app: shop, role: web }
  {{- $run := "echo started $BUILD >>/db/journal; exec httpd -f -p 8080 -h /sql" }}
  {{- if .Values.heartbeat }}
  {{- $run = print "while touch /db/beat; do sleep 0.3; done & " $run }}
  {{- end }}
  {{- $probe := ternary (dict "tcpSocket" (dict "port" 8080)) nil .Values.client }}
  template: {{- include "template" (dict "root" . "role" "web" "run" $run "probe" $probe) | nindent 4 }}
{{- if .Values.withMigrator }}
---
apiVersion: migrations.coderanger.net/v1beta1
kind: Migrator
metadata:
  name: db
  {{- with .Values.migratorLabels }}
  labels: {{ toJson . }}
  {{- end }}
{{- $spec := dict "selector" (dict "matchLabels" (dict "app" "shop")) "command" (list "sh" "/sql/migrate.sh") }}
{{- with .Values.post }}
{{- $_ := set $spec "post" (dict "delay" "0s" "command" (list "sh" "-c" (printf "echo post $BUILD >>/db/journal; %s" .))) }}
{{- end }}
{{- if .Values.forRelease }}
{{- $_ := set $spec "forRelease" .Values.build }}
{{- end }}
spec: {{ mergeOverwrite $spec .Values.migrator | toJson }}
{{- end }}
{{- with .Values.worker }}
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: worker }
spec:
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: shop, role: worker }
  template: {{- include "template" (dict "root" $ "role" "worker" "run" .) | nindent 4 }}
{{- end }}
