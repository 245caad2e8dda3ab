{{- with .Values.databaseStartsIn }}
apiVersion: apps/v1
kind: Deployment
metadata: { name: db }
spec:
  selector:
    matchLabels: { app: db }
  template:
    metadata:
      labels: { app: db }
    {{- $probe := dict "exec" (dict "command" (list "test" "-e" "/db/up")) }}
    spec: {{- include "pod" (dict "root" $ "run" (printf "sleep %v; touch /db/up; sleep 9999" .) "probe" $probe) | nindent 6 }}
{{- end }}
{{- if .Values.client }}
---
apiVersion: v1
kind: Service
metadata: { name: web }
spec:
  selector: { app: shop, role: web }
  ports: [{ port: 8080 }]
---
apiVersion: v1
kind: Pod
metadata: { name: client }
spec:
  terminationGracePeriodSeconds: 1
  volumes: [{ name: db, hostPath: { path: {{ quote .Values.journal }} } }]
  containers:
    - name: client
      image: sandbox.local/demo:1
      volumeMounts: [{ name: db, mountPath: /db }]
      command:
        - sh
        - -c
        - |
          call() { printf 'GET /migrate.sh HTTP/1.0\r\n\r\n' | nc -w 20 web.{{ .Release.Namespace }}.svc.cluster.local 8080 | grep -q '200 OK'; }
          until call; do sleep 1; done
          while sleep 0.2; do if call; then echo ok; else echo failed; fi >>/db/calls; done
{{- end }}
{{- if .Values.hook }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: backup
  annotations: { helm.sh/hook: pre-upgrade }
spec:
  template:
    {{- $template := include "template" (dict "root" . "role" "backup" "run" (printf "sleep %v; echo backup $BUILD >>/db/journal" .Values.hookTakes)) | fromYaml }}
    {{- $_ := set $template.spec "restartPolicy" "Never" }}
    {{- toYaml $template | nindent 4 }}
{{- end }}
{{- with .Values.password }}
---
apiVersion: v1
kind: Secret
metadata: { name: db }
stringData: { password: {{ quote . }} }
{{- end }}
