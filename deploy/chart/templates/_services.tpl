{{/* What only one service has. */}}

{{/* A service's configuration files, as a map from the setting that names each to its text. Takes (list $ service). */}}
{{- define "podtender.configFiles" -}}
{{- $values := (first .).Values -}}
{{- $rules := ternary $values.recovery.rules list $values.recovery.enabled -}}
{{- if eq (last .) "watcher" -}}
{{- $entries := list -}}
{{- range $values.watcher.extraResources }}{{ $entries = append $entries (omit . "clusterScoped") }}{{ end -}}
{{- range $rules -}}
{{- with list .annotation .queueAnnotation | compact }}{{ $entries = append $entries (dict "resource" "pods" "annotations" .) }}{{ end -}}
{{- end -}}
{{- with $entries }}resourcesFile: {{ toYaml . | quote }}{{ end -}}
{{- else if and (eq (last .) "recovery") $rules -}}
rulesFile: {{ toYaml $rules | quote }}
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
