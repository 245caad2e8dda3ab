{{/* Short enough that the longest service's name, or a StatefulSet's revision hash, still fits a label. */}}
{{- define "podtender.fullname" -}}
{{- $derived := ternary .Release.Name (printf "%s-podtender" .Release.Name) (contains "podtender" .Release.Name) -}}
{{- default $derived .Values.fullnameOverride | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{/* These take (list $ component). */}}
{{- define "podtender.name" -}}
{{ include "podtender.fullname" (first .) }}-{{ last . }}
{{- end }}

{{- define "podtender.selector" -}}
app.kubernetes.io/name: podtender
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- with last . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "podtender.labels" -}}
{{ include "podtender.selector" . }}
{{- with first . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
{{- end }}

{{- define "podtender.metadata" -}}
name: {{ include "podtender.name" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "podtender.labels" . | nindent 2 }}
{{- end }}

{{/* Takes (list $ image). */}}
{{- define "podtender.image" -}}
{{- $root := first . -}}
{{- with last . -}}
image: "{{ with .registry }}{{ . }}/{{ end }}{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ default $root.Chart.AppVersion .tag }}{{ end }}"
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
{{- end }}

{{/* The services that are on, as a JSON list: each one's entry of access.json, with its values under `values`. */}}
{{- define "podtender.services" -}}
{{- $services := list -}}
{{- range (.Files.Get "access.json" | fromJson).services -}}
{{- $values := index $.Values .valuesKey -}}
{{- $on := $values.enabled -}}
{{- range default list .onlyWith -}}
{{- if get (default dict $values.settings) . }}{{ $on = true }}{{ end -}}
{{- $variable := printf "PODTENDER_%s" (snakecase . | upper) -}}
{{- range $values.extraEnv }}{{ if eq .name $variable }}{{ $on = true }}{{ end }}{{ end -}}
{{- end -}}
{{- if $on }}{{ $services = append $services (set . "values" $values) }}{{ end -}}
{{- end -}}
{{- toJson $services -}}
{{- end }}

{{/* The name of the workload, and of the ServiceAccount, that runs a service. Takes (list $ service). */}}
{{- define "podtender.workloadOf" -}}
{{- $root := first . -}}
{{- $name := last . -}}
{{- range ($root.Files.Get "access.json" | fromJson).services -}}
{{- if eq .name $name }}{{ and (eq $root.Values.mode "compact") (not .onEveryNode) | ternary "compact" $name }}{{ end -}}
{{- end -}}
{{- end }}

{{/* The Deployments and DaemonSets, as a JSON list. Each has a name, its values, and the services that it runs. */}}
{{- define "podtender.workloads" -}}
{{- $workloads := list -}}
{{- $together := list -}}
{{- $compact := deepCopy .Values.compact -}}
{{- range $service := include "podtender.services" . | fromJsonArray -}}
{{- if eq (include "podtender.workloadOf" (list $ .name)) "compact" -}}
{{- $together = append $together . -}}
{{- range list "podLabels" "podAnnotations" "serviceAccountAnnotations" -}}
{{- $_ := set $compact . (merge (default dict (get $compact .)) (default dict (get $service.values .))) -}}
{{- end -}}
{{- else -}}
{{- $workloads = append $workloads (dict "name" .name "values" .values "services" (list .)) -}}
{{- end -}}
{{- end -}}
{{- with $together }}{{ $workloads = prepend $workloads (dict "name" "compact" "values" $compact "services" .) }}{{ end -}}
{{- toJson $workloads -}}
{{- end }}

{{/* What the watcher watches, as a JSON map from each resource to whether it is cluster-scoped. */}}
{{- define "podtender.watched" -}}
{{- $clusterScoped := (.Files.Get "access.json" | fromJson).clusterScoped -}}
{{- $watched := dict -}}
{{- range include "podtender.services" . | fromJsonArray -}}
{{- range .reads }}{{ $_ := set $watched . (has . $clusterScoped) }}{{ end -}}
{{- end -}}
{{- range .Values.watcher.extraResources -}}
{{- $resource := lower .resource -}}
{{- if regexMatch "^secrets?(\\.v1)?$" $resource }}{{ fail "watcher.extraResources: Secrets are refused, since the bus must hold none" }}{{ end -}}
{{- $_ := set $watched $resource (or (has $resource $clusterScoped) (default false .clusterScoped)) -}}
{{- end -}}
{{- toJson $watched -}}
{{- end }}
