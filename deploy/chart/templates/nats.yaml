{{- if .Values.nats.enabled }}
{{- $nats := .Values.nats }}
{{- $named := list . "nats" }}
{{- $pod := list . "nats" $nats }}
{{- $name := include "podtender.name" $named }}
{{- $config := include "podtender.natsConfig" . }}
{{- $clustered := gt (int $nats.replicas) 1 }}
{{- $usesTls := include "podtender.natsUsesTls" . }}
{{- $peers := list }}
{{- range until (ternary (int $nats.replicas) 0 $clustered) }}{{ $peers = append $peers (printf "%s-%d.%s-peers" $name . $name) }}{{ end }}
{{- $probe := list "sh" "/etc/podtender/probe.sh" }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "podtender.metadata" $named | nindent 2 }}
data:
  nats.conf: | {{- $config | nindent 4 }}
  start.sh: {{ .Files.Get "files/nats-start.sh" | quote }}
  probe.sh: {{ .Files.Get "files/nats-probe.sh" | quote }}
---
apiVersion: v1
kind: Service
metadata: {{- include "podtender.metadata" $named | nindent 2 }}
spec:
  selector: {{- include "podtender.selector" $named | nindent 4 }}
  ports:
    # The server speaks first, so a mesh must not wait to detect the protocol.
    - { name: nats, port: 4222, targetPort: nats, appProtocol: tcp }
---
apiVersion: v1
kind: Service
metadata: {{- include "podtender.metadata" (list . "nats-peers") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "podtender.selector" $named | nindent 4 }}
  ports:
    - { name: routes, port: 6222, targetPort: routes, appProtocol: tcp }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "podtender.metadata" $named | nindent 2 }}
spec:
  replicas: {{ $nats.replicas }}
  serviceName: {{ $name }}-peers
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "podtender.selector" $named | nindent 6 }}
  template:
    metadata:
      {{- /* No version label: an upgrade that leaves NATS as it is must not restart it. */}}
      labels: {{- omit (include "podtender.podLabels" $pod | fromYaml) "app.kubernetes.io/version" | toYaml | nindent 8 }}
      annotations: {{- merge (dict "checksum/config" (sha256sum $config)) $nats.podAnnotations | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "podtender.podSpec" $pod | nindent 6 }}
      containers:
        - name: nats
          {{- include "podtender.image" (list . $nats.image) | nindent 10 }}
          command: [sh, /etc/podtender/start.sh]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            {{- $users := include "podtender.natsUsers" . | fromJson | keys | sortAlpha }}
            {{- range ternary (append $users "route") $users $clustered }}
            {{- $variable := include "podtender.passwordVariable" . }}
            - name: {{ $variable }}
              valueFrom:
                secretKeyRef: {{- include "podtender.natsSecretRef" (list $ .) | nindent 18 }}
            {{- /* NATS parses a variable's value, and would take a password such as 4e2x for a number. */}}
            - { name: QUOTED_{{ $variable }}, value: "'$({{ $variable }})'" }
            {{- end }}
            {{- range until (ternary (int $nats.replicas) 0 $clustered) }}
            - { name: ROUTE_{{ . }}, value: "'nats://route:$(PASSWORD_ROUTE)@{{ $name }}-{{ . }}.{{ $name }}-peers:6222'" }
            {{- end }}
            {{- with $nats.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - { name: nats, containerPort: 4222 }
            - { name: routes, containerPort: 6222 }
          startupProbe:
            exec: { command: {{ concat $probe (list "/healthz") $peers | toJson }} }
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 300
          livenessProbe:
            exec: { command: {{ append $probe "/varz" | toJson }} }
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            exec: { command: {{ concat $probe (list "/healthz?js-server-only=true") $peers | toJson }} }
            periodSeconds: 5
            timeoutSeconds: 10
          resources: {{- toYaml $nats.resources | nindent 12 }}
          securityContext: {{- include "podtender.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - { name: config, mountPath: /etc/podtender, readOnly: true }
            - { name: data, mountPath: /data }
            {{- if $usesTls }}
            - { name: tls, mountPath: /etc/podtender-tls, readOnly: true }
            {{- end }}
      volumes:
        {{- if $usesTls }}
        # Not the authority's key. The pod waits until these have been issued.
        - name: tls
          secret:
            secretName: {{ $name }}-tls
            items: [{ key: ca.crt, path: ca.crt }, { key: tls.crt, path: tls.crt }, { key: tls.key, path: tls.key }]
        {{- end }}
        - name: config
          configMap: { name: {{ $name }} }
  {{- if not $nats.persistence.enabled }}
        - { name: data, emptyDir: {} }
  {{- else }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $nats.persistence.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ $nats.persistence.size }} }
  {{- end }}
{{- include "podtender.disruptionBudget" $pod }}
{{- end }}
