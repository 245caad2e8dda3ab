{{/* What the two node services have in common. */}}
{{- define "podtender.nodeService" -}}
kind: DaemonSet
# An autoscaler would evict these before the pods whose disks they serve.
podAnnotations: { cluster-autoscaler.kubernetes.io/enable-ds-eviction: 'false' }
image: {{ set (deepCopy .Values.nodeImage) "registry" (default .Values.image.registry .Values.nodeImage.registry) | toJson }}
settings:
  kubeletDir: {{ quote .Values.kubeletDir }}
container:
  securityContext: { privileged: true, readOnlyRootFilesystem: true }
  # The usual path would make a file in the host's /dev.
  terminationMessagePath: /tmp/termination-log
pod:
  securityContext: { runAsUser: 0, runAsGroup: 0 }
  topologySpreadConstraints: null
{{- end }}

{{- define "podtender.diskServerDir" -}}
{{ trimSuffix "/" .Values.kubeletDir }}/plugins/blobdisk.podtender.io/server
{{- end }}

{{- define "podtender.own.disk-attacher" -}}
{{- if not .Values.diskServer.enabled }}{{ fail "diskAttacher needs diskServer.enabled=true" }}{{ end -}}
{{ include "podtender.nodeService" . }}
env:
  - name: PODTENDER_NODE_NAME
    valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
  # Applying fsGroup to a stalled volume takes up a thread.
  - { name: UV_THREADPOOL_SIZE, value: '32' }
volumeMounts:
  - { name: dev, mountPath: /dev }
  - { name: kubelet, mountPath: {{ quote .Values.kubeletDir }}, mountPropagation: Bidirectional }
volumes:
  - { name: dev, hostPath: { path: /dev, type: Directory } }
  - { name: kubelet, hostPath: { path: {{ quote .Values.kubeletDir }}, type: Directory } }
workload:
  updateStrategy: { type: RollingUpdate, rollingUpdate: { maxUnavailable: 10% } }
{{- end }}

{{/* It gets no token and no NATS password. */}}
{{- define "podtender.own.disk-server" -}}
{{- $own := include "podtender.nodeService" . | fromYaml -}}
{{- $values := .Values.diskServer -}}
{{- $dir := include "podtender.diskServerDir" . -}}
{{- $settings := merge (dict "httpPort" 8080 "useHolderPod" true) $own.settings $values.settings (dict "httpHost" "::") -}}
{{- $_ := set $own.container "env" (concat (include "podtender.settingsEnv" $settings | fromYamlArray) $values.extraEnv) -}}
{{- /* Tells `podtender install`, and the chart of 0.1.0, that this pod can be replaced while disks are mounted. */ -}}
{{- $_ := set $own.podAnnotations "podtender.io/resumes-volumes" "true" -}}
{{- $_ := set $own.container "volumeMounts" (list (dict "name" "dev" "mountPath" "/dev") (dict "name" "state" "mountPath" $dir)) -}}
{{- $dev := dict "name" "dev" "hostPath" (dict "path" "/dev" "type" "Directory") -}}
{{- $state := dict "name" "state" "hostPath" (dict "path" $dir "type" "DirectoryOrCreate") -}}
{{- $_ := set $own.pod "volumes" (list $dev $state) -}}
{{- $_ := set $own.pod "automountServiceAccountToken" false -}}
{{ toYaml $own }}
workload:
  # The next server starts first, so that an image that does not start stops no I/O.
  updateStrategy: { type: RollingUpdate, rollingUpdate: { maxSurge: 10%, maxUnavailable: 0 } }
{{- end }}
