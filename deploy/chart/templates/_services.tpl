{{/* What only one service has. */}}

{{/* A service's configuration files, as a map from the setting that names each to its text. Takes (list $ service). */}}
{{- define "podtender.configFiles" -}}
{{- $values := (first .).Values -}}
{{- if and (eq (last .) "watcher") $values.watcher.extraResources -}}
{{- $entries := list -}}
{{- range $values.watcher.extraResources }}{{ $entries = append $entries (omit . "clusterScoped") }}{{ end -}}
resourcesFile: {{ toYaml $entries | quote }}
{{- end -}}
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
