{{- define "podtender.own.sidecar-unmounter" -}}
{{- with .Values.sidecarUnmounter.rules -}}
{{- /* Helm has read the values already: an unquoted `!debug` has become an empty selector, -0 is 0, and 1.10 is 1.1. */ -}}
{{- range . -}}
{{- if regexMatch `(?i)"(labels|annotations)":""` (toJson .) -}}
{{- fail (printf "sidecarUnmounter.rules: the rule %v has an empty selector; put one that starts with ! in quotes, or leave it out" .name) -}}
{{- end -}}
{{- if regexMatch `(?i)"exec":\[(("(\\.|[^"\\])*"|[-0-9]+),)*(-?0|-?[0-9]+\.[0-9]+)[],]` (toJson .) -}}
{{- fail (printf "sidecarUnmounter.rules: the rule %v has a number in `exec` that YAML may have changed; put it in quotes" .name) -}}
{{- end -}}
{{- end -}}
configFiles:
  sidecarRulesFile: {{ toYaml . | quote }}
{{- end }}
{{- end }}

{{- define "podtender.description" -}}
{{- $services := list -}}
{{- range include "podtender.services" . | fromJsonArray }}{{ $services = append $services .name }}{{ end -}}
{{- $unmounter := .Values.sidecarUnmounter -}}
{{- $settings := dict -}}
{{- $variables := concat (include "podtender.settingsEnv" $unmounter.settings | fromYamlArray) $unmounter.extraEnv -}}
{{- range $variables -}}
{{- if and .value (regexMatch "^(PODTENDER_(BUILT_IN_RULES|OPT_OUT_LABEL|DRY_RUN)|KEY_DISABLE_APP_CONTROLLER)$" .name) -}}
{{- $_ := set $settings .name .value -}}
{{- end -}}
{{- end -}}
{{- toJson (dict "services" $services "namespaces" (default list .Values.namespaces) "sidecarRules" (default list $unmounter.rules) "sidecarSettings" $settings) -}}
{{- end }}
