{{/* What only one service has; deployments.yaml lists the keys. Takes (list $ service). */}}
{{- define "podtender.own" -}}
{{- $own := dict -}}
{{- if has (last .) (list "watcher" "sidecar-unmounter" "recovery" "injector" "migration-runner" "diagnoser" "disk-provisioner" "disk-attacher" "disk-server") -}}
{{- $own = include (printf "podtender.own.%s" (last .)) (first .) | fromYaml -}}
{{- end -}}
{{- with $own.Error }}{{ fail . }}{{ end -}}
{{- toYaml $own -}}
{{- end }}

{{/* The same for all the services of a workload, with their lists joined. Takes (list $ workload). */}}
{{- define "podtender.ownOfWorkload" -}}
{{- $all := dict -}}
{{- range (last .).services -}}
{{- range $key, $value := include "podtender.own" (list (first $) .name) | fromYaml -}}
{{- if and (kindIs "slice" $value) (hasKey $all $key) }}{{ $value = concat (get $all $key) $value }}{{ end -}}
{{- $_ := set $all $key $value -}}
{{- end -}}
{{- end -}}
{{- toYaml $all -}}
{{- end }}

{{- define "podtender.own.watcher" -}}
{{- $entries := list -}}
{{- range .Values.watcher.extraResources }}{{ $entries = append $entries (omit . "clusterScoped") }}{{ end -}}
{{- range ternary .Values.recovery.rules list .Values.recovery.enabled -}}
{{- with list .annotation .queueAnnotation | compact }}{{ $entries = append $entries (dict "resource" "pods" "annotations" .) }}{{ end -}}
{{- end -}}
settings: {{ include "podtender.watcherSettings" . | fromYaml | toJson }}
env:
  - { name: PODTENDER_POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
  - { name: PODTENDER_POD_UID, valueFrom: { fieldRef: { fieldPath: metadata.uid } } }
{{- with $entries }}
configFiles:
  resourcesFile: {{ toYaml . | quote }}
{{- end }}
{{- end }}

{{- define "podtender.own.recovery" -}}
{{- with .Values.recovery.rules -}}
configFiles:
  rulesFile: {{ toYaml . | quote }}
{{- end }}
{{- end }}

{{/* It judges sidecars by the unmounter's rules, and must reach its sinks' ports. */}}
{{- define "podtender.own.diagnoser" -}}
{{- $settings := pick .Values.sidecarUnmounter.settings "builtInRules" "optOutLabel" -}}
{{- with .Values.namespaces }}{{ $_ := set $settings "namespaces" . }}{{ end -}}
{{- $ports := list -}}
{{- range pick .Values.diagnoser.settings "alertmanagerUrl" "webhookUrl" | values | join "," | splitList "," | compact | sortAlpha -}}
{{- if not (regexMatch "(?i)^https?://[^/]" (trim .)) }}{{ fail "diagnoser.settings: a sink must be a URL such as http://alertmanager.monitoring:9093" }}{{ end -}}
{{- $url := urlParse (trim .) -}}
{{- $port := regexFind ":[0-9]+$" $url.host | trimPrefix ":" | default (eq $url.scheme "https" | ternary 443 80) -}}
{{- $ports = append $ports (dict "port" (int $port)) -}}
{{- end -}}
{{- /* The port of a URL in a Secret is not known, so the usual ones are opened. */ -}}
{{- range .Values.diagnoser.extraEnv -}}
{{- if hasSuffix "_URL" .name }}{{ $ports = concat $ports (list (dict "port" 80) (dict "port" 443) (dict "port" 9093)) }}{{ end -}}
{{- if and .value (regexMatch "(?i)^https?_proxy$" .name) -}}
{{- $usual := hasPrefix "https:" .value | ternary 443 80 -}}
{{- $ports = append $ports (dict "port" (regexFind ":[0-9]+/?$" .value | trimAll ":/" | default $usual | int)) -}}
{{- end -}}
{{- end -}}
settings: {{ toJson $settings }}
{{- with $ports }}
egress: [{ ports: {{ uniq . | toJson }} }]
{{- end }}
{{ include "podtender.own.sidecar-unmounter" . }}
{{- end }}

{{- define "podtender.watcherSettings" -}}
{{- $names := list -}}
{{- range include "podtender.services" . | fromJsonArray }}{{ $names = append $names .name }}{{ end -}}
{{- $watched := include "podtender.watched" . | fromJson | keys | sortAlpha -}}
{{- if not $watched }}{{ fail "the watcher has nothing to watch: enable a service, or fill in watcher.extraResources" }}{{ end -}}
services: {{ toJson $names }}
resources: {{ toJson $watched }}
streamReplicas: {{ ternary .Values.nats.replicas .Values.nats.external.streamReplicas .Values.nats.enabled }}
{{- with .Values.namespaces }}
namespaces: {{ toJson . }}
{{- end }}
{{- end }}
