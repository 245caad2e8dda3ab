{{/* Where a user's password is, as a secretKeyRef. Takes (list $ user). */}}
{{- define "podtender.natsSecretRef" -}}
{{- $nats := (first .).Values.nats -}}
{{- $user := last . -}}
{{- $name := default (include "podtender.name" (list (first .) "nats")) $nats.existingSecret -}}
{{- if eq $user "reader" -}}
{{- $name = coalesce $nats.existingReaderSecret $nats.existingSecret (printf "%s-reader" $name) -}}
{{- end -}}
{{- if not $nats.enabled -}}
{{- $_ := required "nats.existingSecret must hold the credentials for your own NATS" $nats.existingSecret -}}
{{- end -}}
name: {{ $name }}
key: {{ include "podtender.natsUser" . | quote }}
{{- end }}

{{- define "podtender.natsUser" -}}
{{- $nats := (first .).Values.nats -}}
{{- ternary (last .) (default (last .) $nats.external.user) $nats.enabled -}}
{{- end }}

{{- define "podtender.natsUrl" -}}
{{- if .Values.nats.enabled -}}
nats://{{ include "podtender.name" (list . "nats") }}.{{ .Release.Namespace }}.svc:4222
{{- else -}}
{{- required "nats.external.url is needed when nats.enabled is false" .Values.nats.external.url -}}
{{- end -}}
{{- end }}

{{/* The bundled server's users, as a JSON map from each name to its permissions. */}}
{{- define "podtender.natsUsers" -}}
{{- $access := .Files.Get "access.json" | fromJson -}}
{{- $users := dict -}}
{{- range include "podtender.services" . | fromJsonArray }}{{ $_ := set $users .name .bus }}{{ end -}}
{{- $readers := prepend .Values.nats.users (dict "name" "reader" "consumers" list) -}}
{{- $durables := dict -}}
{{- range $readers -}}
{{- if or (has .name $access.reservedUsers | and (ne .name "reader")) (hasKey $durables .name) }}{{ fail (printf "nats.users: the name %s is taken" .name) }}{{ end -}}
{{- $_ := set $durables .name (ternary .consumers (list .name) (hasKey . "consumers")) -}}
{{- end -}}
{{- range $name, $own := $durables -}}
{{- $permissions := toJson $access.reader | replace "USER" $name | fromJson -}}
{{- range $owner, $consumers := $durables -}}
{{- range $consumers -}}
{{- /* A user may work its own durables, and is kept from everyone else's. */ -}}
{{- $list := ternary "allow" "deny" (has . $own) -}}
{{- $subjects := toJson $access.durable | replace "CONSUMER_NAME" . | fromJsonArray -}}
{{- $_ := set $permissions.publish $list (concat (index $permissions.publish $list) $subjects) -}}
{{- end -}}
{{- end -}}
{{- $_ := set $users $name $permissions -}}
{{- end -}}
{{- toJson $users -}}
{{- end }}

{{- define "podtender.passwordVariable" -}}
PASSWORD_{{ . | upper | replace "-" "_" }}
{{- end }}

{{- define "podtender.natsConfig" -}}
{{- $name := include "podtender.name" (list . "nats") -}}
server_name: $POD_NAME
port: 4222
# It has no authentication, and shows connections and subjects.
http: 127.0.0.1:8222
{{- $tls := "" }}
{{- if include "podtender.natsUsesTls" . }}
{{- $tls = "cert_file: /etc/podtender-tls/tls.crt, key_file: /etc/podtender-tls/tls.key, timeout: 5" }}
tls { {{ $tls }} }
{{- end }}
jetstream { store_dir: /data }
authorization {
  users: [
    {{- range $user, $permissions := include "podtender.natsUsers" . | fromJson }}
    {
      user: {{ quote $user }}
      password: $QUOTED_{{ include "podtender.passwordVariable" $user }}
      permissions: {{ toRawJson $permissions }}
    }
    {{- end }}
  ]
}
{{- if gt (int .Values.nats.replicas) 1 }}
cluster {
  name: {{ quote $name }}
  port: 6222
  no_advertise: true
  {{- with $tls }}
  tls { {{ . }}, ca_file: /etc/podtender-tls/ca.crt }
  {{- end }}
  authorization { user: route, password: $QUOTED_PASSWORD_ROUTE }
  routes: [
    {{- range until (int .Values.nats.replicas) }}
    $ROUTE_{{ . }}
    {{- end }}
  ]
}
{{- end }}
{{- end }}

{{- define "podtender.natsUsesTls" -}}
{{- if and .Values.nats.enabled .Values.nats.tls.enabled }}true{{ end -}}
{{- end }}

{{/* An existing Secret has every password, so the reader's is copied out of it for the users of the command line. */}}
{{- define "podtender.copiesReader" -}}
{{- if and .Values.nats.existingSecret (not .Values.nats.existingReaderSecret) -}}
{{- if include "podtender.workloads" . | fromJsonArray }}true
{{- else if .Values.cli.subjects }}{{ fail "cli.subjects would be able to read every password; set nats.existingReaderSecret" }}
{{- end -}}
{{- end -}}
{{- end }}

{{/* The Secrets that `podtender nats prepare` fills, as a JSON list. */}}
{{- define "podtender.preparedSecrets" -}}
{{- $secrets := list -}}
{{- if include "podtender.natsUsesTls" . }}{{ $secrets = list "nats-tls" "nats-ca" }}{{ end -}}
{{- if include "podtender.copiesReader" . }}{{ $secrets = append $secrets "nats-reader" }}{{ end -}}
{{- toJson $secrets -}}
{{- end }}

{{/* The workload that fills them before it starts, as JSON: the watcher's, or else the first. */}}
{{- define "podtender.preparingWorkload" -}}
{{- $found := dict -}}
{{- range include "podtender.workloads" . | fromJsonArray -}}
{{- if or (not $found) (eq .name "watcher") }}{{ $found = . }}{{ end -}}
{{- end -}}
{{- toJson $found -}}
{{- end }}

{{/* Takes (list $ values). */}}
{{- define "podtender.prepareContainer" -}}
{{- $root := first . -}}
{{- $name := include "podtender.name" (list $root "nats") -}}
{{- $namespace := $root.Release.Namespace -}}
name: nats-prepare
{{ include "podtender.image" (list $root $root.Values.image) }}
resources: {{ toJson (last .).resources }}
securityContext: {{- include "podtender.containerSecurity" $root | nindent 2 }}
args:
  - nats
  - prepare
  - --namespace={{ $namespace }}
  - --name={{ $name }}
  {{- if include "podtender.natsUsesTls" $root }}
  - --lifetime={{ $root.Values.nats.tls.lifetime }}
  {{- /* The last two are for a port-forward. */}}
  - --hosts={{ $name }},{{ $name }}.{{ $namespace }},{{ $name }}.{{ $namespace }}.svc,{{ $name }}.{{ $namespace }}.svc.cluster.local,*.{{ $name }}-peers,localhost,127.0.0.1{{ range $root.Values.nats.tls.extraHosts }},{{ . }}{{ end }}
  {{- end }}
{{- if include "podtender.copiesReader" $root }}
{{- $secret := include "podtender.natsSecretRef" (list $root "reader") | fromYaml }}
  - --reader={{ $secret.key }}
env: [{ name: NATS_READER_PASSWORD, valueFrom: { secretKeyRef: {{ set $secret "optional" true | toJson }} } }]
{{- end }}
{{- end }}
