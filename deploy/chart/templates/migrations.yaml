{{- $injector := .Values.injector }}
{{- if or $injector.enabled .Values.migrationRunner.enabled }}
{{- range (lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" "").items }}
{{- $configuration := .metadata.name }}
{{- range .webhooks }}
{{- if eq .name "mpod.migrations.coderanger.net" }}
{{- fail (printf "migrations-operator is installed (the MutatingWebhookConfiguration %s), and the two would fight over its Jobs. Follow \"Moving from migrations-operator\" in docs/guides/migrations.md, or set injector.enabled and migrationRunner.enabled to false" $configuration) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- if .Values.crds.enabled }}
{{- $crd := .Files.Get "migrator-crd.yaml" | fromYaml }}
{{- $present := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $owner := dig "metadata" "annotations" dict $present }}
{{- /* Helm refuses to take over a CRD that something else has installed. */}}
{{- if or (not $present) (and (eq (get $owner "meta.helm.sh/release-name") .Release.Name) (eq (get $owner "meta.helm.sh/release-namespace") .Release.Namespace)) }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false") }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}

{{- if $injector.enabled }}
{{- $name := include "podtender.webhookName" . }}
{{- $service := include "podtender.name" (list . "migrations") }}
{{- $certificate := include "podtender.name" (list . "injector-tls") }}
{{- $authority := include "podtender.name" (list . "injector-ca") }}
{{- $labels := include "podtender.labels" (list . "injector") }}
---
apiVersion: v1
kind: Service
metadata: {{- include "podtender.metadata" (list . "migrations") | nindent 2 }}
spec:
  selector: {{- include "podtender.selector" (list . (include "podtender.workloadOf" (list . "injector"))) | nindent 4 }}
  ports:
    - { name: webhook, port: 443, targetPort: webhook, appProtocol: https }
    - { name: waiters, port: 5000, targetPort: waiters, appProtocol: http }
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}-required
  labels: {{- $labels | nindent 4 }}
  annotations:
    # AKS would edit the selectors, and the next upgrade would conflict with that.
    admissions.enforcer/disabled: 'true'
    {{- if $injector.certManager.enabled }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $certificate }}
    {{- end }}
webhooks:
  - name: required.migrations.podtender.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    timeoutSeconds: {{ $injector.timeoutSeconds }}
    clientConfig:
      service: { namespace: {{ quote .Release.Namespace }}, name: {{ $service }}, port: 443, path: /mutate-v1-pod }
    rules:
      - { apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced }
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ concat (list "kube-system" .Release.Namespace) $injector.excludeNamespaces | uniq | toJson }}
        {{- with .Values.namespaces }}
        - { key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }} }
        {{- end }}
    matchConditions:
      - name: required
        expression: {{ include "podtender.annotated" "required" | quote }}
      - name: waits
        expression: {{ include "podtender.annotated" "no-wait" | printf "!(%s)" | quote }}
---
# The injector writes the entries, which follow the Migrators. No field here is the chart's, so an upgrade resets none.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}-namespaces
  labels: {{- $labels | nindent 4 }}
  annotations: { admissions.enforcer/disabled: 'true' }
{{- if $injector.certManager.enabled }}
{{- if not $injector.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "podtender.metadata" (list . "injector-tls") | nindent 2 }}
spec:
  selfSigned: {}
---
# A self-signed certificate is its own authority, so each renewal would leave a gap until the new one is injected.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "podtender.metadata" (list . "injector-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: podtender injector CA
  duration: 87600h
  secretName: {{ $authority }}
  privateKey: { rotationPolicy: Never }
  issuerRef: { name: {{ $certificate }} }
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "podtender.metadata" (list . "injector-ca") | nindent 2 }}
spec:
  ca: { secretName: {{ $authority }} }
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "podtender.metadata" (list . "injector-tls") | nindent 2 }}
spec:
  secretName: {{ include "podtender.issuedSecret" . }}
  commonName: podtender injector
  dnsNames: [{{ include "podtender.injectorHost" . }}]
  # With a self-signed issuer of your own, the old certificate must be valid under the renewed one.
  privateKey: { rotationPolicy: Never }
  issuerRef: {{ default (dict "name" $authority) $injector.certManager.issuerRef | toJson }}
{{- else }}
---
# The injector fills it.
apiVersion: v1
kind: Secret
metadata: {{- include "podtender.metadata" (list . "injector-tls") | nindent 2 }}
{{- end }}
{{- end }}
