{{- define "podtender.webhookName" -}}
{{ .Release.Namespace }}-{{ include "podtender.fullname" . }}
{{- end }}

{{- define "podtender.injectorHost" -}}
{{ include "podtender.name" (list . "migrations") }}.{{ .Release.Namespace }}.svc
{{- end }}

{{/* The Secret that cert-manager fills. */}}
{{- define "podtender.issuedSecret" -}}
{{ include "podtender.name" (list . "injector-tls") }}-{{ empty .Values.injector.certManager.issuerRef | ternary "signed" "issued" }}
{{- end }}

{{/* A CEL expression: whether the pod has this annotation of migrations-operator's. */}}
{{- define "podtender.annotated" -}}
{{- $key := printf "'migrations.coderanger.net/%s'" . -}}
has(object.metadata.annotations) && {{ $key }} in object.metadata.annotations && object.metadata.annotations[{{ $key }}] == 'true'
{{- end }}

{{- define "podtender.own.injector" -}}
{{- $values := .Values.injector -}}
{{- $secret := include "podtender.name" (list . "injector-tls") -}}
{{- /* A private GKE cluster's API server reaches nodes on 10250, which on the host's network is the kubelet's. */ -}}
{{- $port := default (ternary 9443 10250 $values.hostNetwork) $values.port -}}
{{- $image := (include "podtender.image" (list . .Values.image) | fromYaml).image -}}
settings:
  webhookName: {{ include "podtender.webhookName" . }}
  webhookPort: {{ $port }}
  waiterPort: {{ $values.waiterPort }}
  waitWith: {{ $values.waitWith }}
  waiterImage: {{ default $image $values.waiterImage | quote }}
  waiterAddress: {{ default (printf "%s:5000" (include "podtender.injectorHost" .)) $values.settings.waiterAddress | quote }}
  shutdownDelay: {{ default "5s" $values.settings.shutdownDelay }}
  {{- with .Values.namespaces }}
  namespaces: {{ toJson . }}
  {{- end }}
  {{- if $values.certManager.enabled }}
  tlsCertFile: /etc/podtender-tls/tls.crt
  tlsKeyFile: /etc/podtender-tls/tls.key
volumeMounts: [{ name: tls, mountPath: /etc/podtender-tls, readOnly: true }]
volumes: [{ name: tls, secret: { secretName: {{ include "podtender.issuedSecret" . }} } }]
  {{- else }}
  certSecret: {{ $secret }}
  certHost: {{ include "podtender.injectorHost" . }}
  {{- end }}
httpPort: {{ $values.metricsPort }}
ports:
  - { name: webhook, containerPort: {{ $port }} }
  - { name: waiters, containerPort: {{ $values.waiterPort }} }
container:
  # Not /readyz: an injector serves while NATS is down.
  readinessProbe: { httpGet: { path: /healthz, port: waiters }, periodSeconds: 2, timeoutSeconds: 3 }
{{- if $values.hostNetwork }}
pod: { hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet }
# A new pod cannot have its ports while the old one is on the node.
workload: { strategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } } }
{{- end }}
ingress:
  # By name, so that it holds for old and new pods while the number changes.
  - ports: [{ port: webhook }, { port: {{ $values.waiterPort }} }]
{{- end }}

{{- define "podtender.own.migration-runner" -}}
{{- with .Values.namespaces -}}
settings:
  namespaces: {{ toJson . }}
{{- end }}
{{- end }}
