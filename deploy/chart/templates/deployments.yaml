{{- $services := include "podtender.services" . | fromJsonArray }}
{{- $nats := .Values.nats }}
{{- $external := ternary dict $nats.external $nats.enabled }}
{{- $byCreds := eq (default "" $external.auth) "creds" }}
{{- range $services }}
{{- $named := list $ .name }}
{{- $pod := list $ .name .values }}
{{- $secret := include "podtender.natsSecretRef" $named | fromYaml }}
{{- $settings := dict "ownNamespace" $.Release.Namespace "httpHost" (default "::" .values.settings.httpHost) "httpPort" 8080 "natsUrl" (include "podtender.natsUrl" $) "natsUser" (include "podtender.natsUser" $named) }}
{{- $annotations := deepCopy .values.podAnnotations }}
{{- /* Files that the service reads, gathered in one volume. */}}
{{- $files := list }}
{{- if $byCreds }}
{{- $files = append $files (dict "secret" (dict "name" $secret.name "items" (list (dict "key" $secret.key "path" "nats.creds")))) }}
{{- $_ := set $settings "natsCredsFile" "/etc/podtender/nats.creds" }}
{{- end }}
{{- with $external.caSecret }}
{{- $files = append $files (dict "secret" (dict "name" . "items" (list (dict "key" "ca.crt" "path" "ca.crt")))) }}
{{- $_ := set $settings "natsCaFile" "/etc/podtender/ca.crt" }}
{{- end }}
{{- with $external.certSecret }}
{{- $files = append $files (dict "secret" (dict "name" . "items" (list (dict "key" "tls.crt" "path" "tls.crt") (dict "key" "tls.key" "path" "tls.key")))) }}
{{- $_ := merge $settings (dict "natsCertFile" "/etc/podtender/tls.crt" "natsKeyFile" "/etc/podtender/tls.key") }}
{{- end }}
{{- with include "podtender.configFiles" $named | fromYaml }}
{{- $files = append $files (dict "configMap" (dict "name" (include "podtender.name" $named))) }}
{{- $_ := set $annotations "checksum/config" (toJson . | sha256sum) }}
{{- range $setting := keys . }}{{ $_ := set $settings $setting (printf "/etc/podtender/%s" $setting) }}{{ end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "podtender.metadata" $named | nindent 2 }}
data: {{- toYaml . | nindent 2 }}
{{- end }}
{{- if eq .name "watcher" }}
{{- $_ := merge $settings (include "podtender.watcherSettings" $ | fromYaml) }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "podtender.metadata" $named | nindent 2 }}
spec:
  {{- if not (dig "autoscaling" "enabled" false .values) }}
  replicas: {{ .values.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "podtender.selector" $named | nindent 6 }}
  template:
    metadata:
      labels: {{- include "podtender.podLabels" $pod | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      terminationGracePeriodSeconds: {{ .values.terminationGracePeriodSeconds }}
      serviceAccountName: {{ include "podtender.name" $named }}
      {{- include "podtender.podSpec" $pod | nindent 6 }}
      containers:
        - name: {{ .name }}
          {{- include "podtender.image" (list $ $.Values.image) | nindent 10 }}
          args: [run, {{ .name }}]
          env:
            {{- include "podtender.settingsEnv" (merge $settings .values.settings) | trim | nindent 12 }}
            {{- if not $byCreds }}
            - name: PODTENDER_NATS_PASSWORD
              valueFrom:
                secretKeyRef: {{- toYaml $secret | nindent 18 }}
            {{- end }}
            {{- with .values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - { name: http, containerPort: 8080 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 3
            timeoutSeconds: 3
          resources: {{- toYaml .values.resources | nindent 12 }}
          securityContext: {{- include "podtender.containerSecurity" . | nindent 12 }}
      {{- if $files }}
          volumeMounts:
            - { name: files, mountPath: /etc/podtender, readOnly: true }
      volumes:
        - name: files
          projected:
            sources: {{- toYaml $files | nindent 14 }}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "podtender.metadata" $named | nindent 2 }}
spec:
  clusterIP: None
  # A service that is waiting for something still has metrics to give.
  publishNotReadyAddresses: true
  selector: {{- include "podtender.selector" $named | nindent 4 }}
  ports:
    - { name: http, port: 8080, targetPort: http, appProtocol: http }
{{- include "podtender.disruptionBudget" $pod }}
{{- if dig "autoscaling" "enabled" false .values }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "podtender.metadata" $named | nindent 2 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ include "podtender.name" $named }} }
  minReplicas: {{ .values.autoscaling.minReplicas }}
  maxReplicas: {{ .values.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: {{ .values.autoscaling.targetCPUUtilizationPercentage }} }
{{- end }}
{{- end }}
