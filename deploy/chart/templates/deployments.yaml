{{- /*
A service may have a template `podtender.own.<name>`, listed in _services.tpl, that gives what only it has:
  kind: DaemonSet, in place of a Deployment         image: the values of another image
  settings: further settings                        configFiles: a map from the setting that names a file to its text
  env, ports, volumeMounts, volumes, podLabels, podAnnotations: additions
  container, pod, workload: fields that replace the usual ones of the container and the two specs; null removes one
  httpPort: the port of the probes and metrics, in place of 8080
  ingress, egress: further rules of its NetworkPolicy
*/}}
{{- $nats := .Values.nats }}
{{- $external := ternary dict $nats.external $nats.enabled }}
{{- $byCreds := eq (default "" $external.auth) "creds" }}
{{- if include "podtender.natsUsesTls" . }}{{ $external = dict "caSecret" (include "podtender.name" (list . "nats-ca")) }}{{ end }}
{{- $preparing := and (include "podtender.preparedSecrets" . | fromJsonArray) (include "podtender.preparingWorkload" . | fromJson).name }}
{{- range include "podtender.workloads" . | fromJsonArray }}
{{- $prepares := eq .name (default "" $preparing) }}
{{- $named := list $ .name }}
{{- $pod := list $ .name .values }}
{{- $own := include "podtender.ownOfWorkload" (list $ .) | fromYaml }}
{{- $kind := default "Deployment" $own.kind }}
{{- $httpPort := default 8080 $own.httpPort }}
{{- $compact := eq .name "compact" }}
{{- $annotations := merge (deepCopy .values.podAnnotations) (default dict $own.podAnnotations) }}
{{- $args := list "run" }}
{{- $env := list }}
{{- /* Files that the services read, gathered in one volume. */}}
{{- $files := list }}
{{- range .services }}
{{- $args = append $args .name }}
{{- $named := list $ .name }}
{{- $own := include "podtender.own" $named | fromYaml }}
{{- /* Services that share a process each keep their own folder, variables and NATS user. */}}
{{- $dir := ternary (printf "%s/" .name) "" $compact }}
{{- $prefix := ternary (printf "PODTENDER_%s__" (upper .name | replace "-" "_")) "PODTENDER_" $compact }}
{{- $secret := include "podtender.natsSecretRef" $named | fromYaml }}
{{- $settings := dict "ownNamespace" $.Release.Namespace "httpHost" (default "::" .values.settings.httpHost) "httpPort" $httpPort "natsUrl" (include "podtender.natsUrl" $) "natsUser" (include "podtender.natsUser" $named) }}
{{- $secretFiles := list }}
{{- if $byCreds }}{{ $secretFiles = append $secretFiles (list "natsCredsFile" $secret.name $secret.key "nats.creds") }}{{ end }}
{{- with $external.caSecret }}{{ $secretFiles = append $secretFiles (list "natsCaFile" . "ca.crt" "ca.crt") }}{{ end }}
{{- with $external.certSecret }}{{ $secretFiles = concat $secretFiles (list (list "natsCertFile" . "tls.crt" "tls.crt") (list "natsKeyFile" . "tls.key" "tls.key")) }}{{ end }}
{{- range $secretFiles }}
{{- $path := print $dir (index . 3) }}
{{- $source := dict "name" (index . 1) "items" (list (dict "key" (index . 2) "path" $path)) }}
{{- /* This pod must start in order to issue the authority that it then trusts. */}}
{{- if and $prepares $nats.enabled }}{{ $_ := set $source "optional" true }}{{ end }}
{{- $files = append $files (dict "secret" $source) }}
{{- $_ := set $settings (first .) (print "/etc/podtender/" $path) }}
{{- end }}
{{- with $own.configFiles }}
{{- $items := list }}
{{- range $setting := keys . | sortAlpha }}
{{- $items = append $items (dict "key" $setting "path" (print $dir $setting)) }}
{{- $_ := set $settings $setting (print "/etc/podtender/" $dir $setting) }}
{{- end }}
{{- $files = append $files (dict "configMap" (dict "name" (include "podtender.name" $named) "items" $items)) }}
{{- $_ := set $annotations "checksum/config" (print (get $annotations "checksum/config") (toJson .) | sha256sum) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "podtender.metadata" $named | nindent 2 }}
data: {{- toYaml . | nindent 2 }}
{{- end }}
{{- $variables := include "podtender.settingsEnv" (merge $settings (default dict $own.settings) .values.settings) | fromYamlArray }}
{{- if not $byCreds }}
{{- $variables = append $variables (dict "name" "PODTENDER_NATS_PASSWORD" "valueFrom" (dict "secretKeyRef" $secret)) }}
{{- end }}
{{- range concat $variables (default list $own.env) .values.extraEnv }}
{{- $env = append $env (set (deepCopy .) "name" (regexReplaceAllLiteral "^PODTENDER_" .name $prefix)) }}
{{- end }}
{{- end }}
{{- $container := include "podtender.container" (list $ .name (default $.Values.image $own.image)) | fromYaml }}
{{- $_ := set $container "args" $args }}
{{- $_ := set $container "env" (concat $env (ternary .values.extraEnv list $compact) | uniq) }}
{{- $_ := set $container "ports" (prepend (default list $own.ports) (dict "name" "http" "containerPort" $httpPort)) }}
{{- $_ := set $container "resources" .values.resources }}
{{- $spec := include "podtender.podSpec" $pod | fromYaml }}
{{- $_ := set $spec "terminationGracePeriodSeconds" .values.terminationGracePeriodSeconds }}
{{- $_ := set $spec "serviceAccountName" (include "podtender.name" $named) }}
{{- $_ := set $spec "containers" (list $container) }}
{{- if $prepares }}
{{- $prepare := include "podtender.prepareContainer" (list $ .values) | fromYaml }}
{{- /* The reader's password is optional, so one that is required makes it wait for a Secret that is created late. */}}
{{- if $prepare.env }}
{{- $required := include "podtender.natsSecretRef" (list $ (first .services).name) | fromYaml }}
{{- $_ := set $prepare "env" (append $prepare.env (dict "name" "NATS_OWN_PASSWORD" "valueFrom" (dict "secretKeyRef" $required))) }}
{{- end }}
{{- $_ := set $spec "initContainers" (list $prepare) }}
{{- end }}
{{- $mounts := default list $own.volumeMounts }}
{{- $volumes := default list $own.volumes }}
{{- if $files }}
{{- $mounts = append $mounts (dict "name" "files" "mountPath" "/etc/podtender" "readOnly" true) }}
{{- $volumes = append $volumes (dict "name" "files" "projected" (dict "sources" $files)) }}
{{- end }}
{{- with $mounts }}{{ $_ := set $container "volumeMounts" . }}{{ end }}
{{- with $volumes }}{{ $_ := set $spec "volumes" . }}{{ end }}
{{- include "podtender.replaceFields" (list $container $own.container) }}
{{- include "podtender.replaceFields" (list $spec $own.pod) }}
---
apiVersion: apps/v1
kind: {{ $kind }}
metadata: {{- include "podtender.metadata" $named | nindent 2 }}
spec:
  {{- if and (eq $kind "Deployment") (not (dig "autoscaling" "enabled" false .values)) }}
  replicas: {{ .values.replicas }}
  {{- end }}
  {{- with $own.workload }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  selector:
    matchLabels: {{- include "podtender.selector" $named | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "podtender.podLabels" $pod | fromYaml) (default dict $own.podLabels) | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec: {{- toYaml $spec | nindent 6 }}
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
