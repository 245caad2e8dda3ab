# Replaces `<release>-podtender` at the start of every name.
fullnameOverride: ''

# `separate` gives each service its own Deployment and its own permissions. `compact` runs all but the two node services in one
# process, which takes a fifth of the memory and shares one set of permissions. `helm upgrade` switches either way.
mode: separate

# The image of every service but the two that run on each node. `podtender install` pushes it, and sets these.
image:
  registry: ''
  repository: podtender
  # The chart's appVersion when empty.
  tag: ''
  # `sha256:…`. It wins over the tag.
  digest: ''
  pullPolicy: IfNotPresent
# `podtender install` notes its --base and --platform here, to use them again. The chart does not read them.
builtFrom: { base: '', platforms: '' }
# The image of disk-attacher and disk-server, which adds file-system tools.
nodeImage:
  # That of `image` when empty.
  registry: ''
  repository: podtender-node
  tag: ''
  digest: ''
  pullPolicy: IfNotPresent
# For every image, as `- name: my-secret`.
imagePullSecrets: []

# Confines podtender to these namespaces, with Roles in place of ClusterRoles. Empty means the whole cluster.
namespaces: []

# Every pod but those of the two node services meets the restricted Pod Security Standard.
# On OpenShift the three ids are left out. Where the chart cannot see the cluster, as in `helm template`, set them to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

# The one Deployment of `mode: compact`. The keys mean what they do for the watcher. Of each service's own values,
# replicas, resources, scheduling, podDisruptionBudget and autoscaling give way to these, and the others still count.
compact:
  replicas: 1
  resources:
    requests: { cpu: 50m, memory: 160Mi }
    limits: { memory: 1Gi }
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ''
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}
  terminationGracePeriodSeconds: 30
  extraEnv: []
  podDisruptionBudget: { enabled: false, maxUnavailable: 1 }

watcher:
  # A service that is off renders nothing: no pod, no permissions, no NATS user, and no watch on its behalf.
  enabled: true
  # Further watchers stand by.
  replicas: 2
  # Settings from docs/reference/settings.md by their camel-case names, such as `tombstoneTtl: 2h`.
  settings: {}
  # Resources to put on the bus beyond what the services need. The watcher is granted list and watch on each.
  #   - resource: deployments.apps
  #     fields: [spec.replicas, status.readyReplicas]
  #     annotations: [example.com/*]
  #     labelSelector: tier=web
  #     clusterScoped: false   # needed only with `namespaces`, for a custom resource that has none
  extraResources: []
  resources:
    requests: { cpu: 50m, memory: 128Mi }
    limits: { memory: 512Mi }
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # When empty, replicas prefer different nodes.
  topologySpreadConstraints: []
  priorityClassName: ''
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}
  # Keep it above `settings.drainTimeout`.
  terminationGracePeriodSeconds: 30
  extraEnv: []
  podDisruptionBudget: { enabled: false, maxUnavailable: 1 }

# In the services below, the keys mean what they do for the watcher.
sidecarUnmounter:
  enabled: true
  replicas: 1
  # Such as `dryRun: true`, or `builtInRules: fluid` to stop no other kind of sidecar.
  settings: {}
  # Add rules, or change or switch off a built-in one by its name; see docs/reference/sidecar-rules.md.
  #   - name: nginx
  #     match: { containers: [nginx] }
  #     stop: [{ exec: [nginx, -s, quit] }]
  #   - { name: linkerd, enabled: false }
  rules: []
  resources:
    requests: { cpu: 20m, memory: 96Mi }
    limits: { memory: 256Mi }
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ''
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}
  terminationGracePeriodSeconds: 30
  extraEnv: []
  podDisruptionBudget: { enabled: false, maxUnavailable: 1 }
  # A HorizontalPodAutoscaler, which then decides the replicas.
  autoscaling: { enabled: false, minReplicas: 1, maxReplicas: 5, targetCPUUtilizationPercentage: 400 }

recovery:
  enabled: true
  # All answer look-ups, and one writes.
  replicas: 1
  settings: {}
  # Your own rules for grouping pods; see docs/reference/applications.md. The watcher keeps the annotations that they name.
  #   - name: pipeline
  #     label: example.com/pipeline-run
  #     queueAnnotation: example.com/queue
  rules: []
  resources:
    requests: { cpu: 20m, memory: 128Mi }
    limits: { memory: 512Mi }
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ''
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}
  terminationGracePeriodSeconds: 30
  extraEnv: []
  podDisruptionBudget: { enabled: false, maxUnavailable: 1 }
  autoscaling: { enabled: false, minReplicas: 1, maxReplicas: 5, targetCPUUtilizationPercentage: 400 }

runtimeclassCache:
  enabled: true
  replicas: 1
  settings: {}
  resources:
    requests: { cpu: 20m, memory: 96Mi }
    limits: { memory: 256Mi }
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ''
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}
  terminationGracePeriodSeconds: 30
  extraEnv: []
  podDisruptionBudget: { enabled: false, maxUnavailable: 1 }
  autoscaling: { enabled: false, minReplicas: 1, maxReplicas: 5, targetCPUUtilizationPercentage: 400 }

crds:
  # Installs the CRD of Migrators, unless something else has. It stays when the release is uninstalled.
  enabled: true

userRoles:
  # With migrationRunner, lets Kubernetes' role view read Migrators, and edit and admin write them; see docs/operations/security.md.
  enabled: true

# With migrationRunner, holds pods until their migration has run; see docs/guides/migrations.md.
injector:
  enabled: true
  replicas: 2
  # How pods are held unless their Migrator says otherwise: init-container or scheduling-gate.
  waitWith: init-container
  # Pods in users' namespaces pull this. The one image above when empty.
  waiterImage: ''
  # Namespaces whose pods are never sent to the injector, besides kube-system and podtender's own.
  excludeNamespaces: []
  # How long the API server waits for the injector.
  timeoutSeconds: 5
  # The API server must reach `port`. Where it cannot reach pods, set hostNetwork, and three ports that are free.
  hostNetwork: false
  # 0 means 10250, which a private GKE cluster lets through, or 9443 with hostNetwork. On EKS Fargate, set 9443.
  port: 0
  waiterPort: 5000
  metricsPort: 8080
  # By default the injector makes and rotates its own certificate.
  certManager:
    enabled: false
    # Such as `{ kind: ClusterIssuer, name: internal }`. When empty, the chart makes a CA and an Issuer for it.
    issuerRef: {}
  settings: {}
  resources:
    requests: { cpu: 20m, memory: 96Mi }
    limits: { memory: 256Mi }
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ''
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}
  terminationGracePeriodSeconds: 30
  extraEnv: []
  podDisruptionBudget: { enabled: true, maxUnavailable: 1 }
  autoscaling: { enabled: false, minReplicas: 2, maxReplicas: 5, targetCPUUtilizationPercentage: 400 }

migrationRunner:
  enabled: true
  # Further runners stand by.
  replicas: 1
  # Such as `inheritLabels: azure.workload.identity/use`.
  settings: {}
  resources:
    requests: { cpu: 20m, memory: 96Mi }
    limits: { memory: 256Mi }
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ''
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}
  terminationGracePeriodSeconds: 30
  extraEnv: []
  podDisruptionBudget: { enabled: false, maxUnavailable: 1 }

# Tells Alertmanager or a webhook what is stuck; see docs/guides/alerts.md.
diagnoser:
  # A sink in `settings` or `extraEnv` switches it on. With this alone, it tells the bus and its metric.
  enabled: false
  # Further replicas stand by.
  replicas: 1
  # Such as `alertmanagerUrl: http://alertmanager.monitoring:9093`.
  settings: {}
  resources:
    requests: { cpu: 20m, memory: 128Mi }
    limits: { memory: 512Mi }
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ''
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}
  terminationGracePeriodSeconds: 30
  extraEnv: []
  podDisruptionBudget: { enabled: false, maxUnavailable: 1 }

# Turns claims into Azure page-blob disks. Enable it once `azure` leads to an account; see docs/guides/disks.md.
diskProvisioner:
  enabled: false
  replicas: 1
  azure:
    # A Secret in the release's namespace with `connectionString`, or with `accountName` and `accountKey`.
    existingSecret: ''
    # For `kind: Shared` and `kind: Dedicated`: workload-identity, managed-identity or client-secret.
    credential: ''
    tenantId: ''
    clientId: ''
    # For client-secret: a Secret with the key `clientSecret`.
    clientSecretName: ''
    subscriptionId: ''
    resourceGroup: ''
    # The region of new accounts.
    location: ''
    # public, china or usgov.
    cloud: public
  # Each has a name, and may have default, parameters, reclaimPolicy, volumeBindingMode, mountOptions and
  # allowVolumeExpansion, which is true unless it is given.
  storageClasses:
    - name: podtender
  settings: {}
  resources:
    requests: { cpu: 20m, memory: 128Mi }
    limits: { memory: 384Mi }
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ''
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}
  terminationGracePeriodSeconds: 30
  extraEnv: []
  podDisruptionBudget: { enabled: false, maxUnavailable: 1 }

# The kubelet's root folder on the nodes that mount disks.
kubeletDir: /var/lib/kubelet

# These two run on every node, privileged, and mount the disks. See docs/guides/mounting.md.
diskAttacher:
  enabled: false
  settings: {}
  resources:
    # No limit: checking a large ext4 can take gigabytes. Each e2fsck is limited to 4 GiB.
    requests: { cpu: 20m, memory: 96Mi }
  nodeSelector: { kubernetes.io/os: linux }
  tolerations: [{ operator: Exists }]
  affinity: {}
  priorityClassName: system-node-critical
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}
  # Lets a check or a growth finish. An idle attacher stops at once.
  terminationGracePeriodSeconds: 300
  extraEnv: []

# Carries all I/O. While it restarts or is upgraded, I/O waits.
diskServer:
  enabled: false
  settings: {}
  resources:
    # No limit: being killed for memory would pause every volume on the node.
    requests: { cpu: 20m, memory: 128Mi }
  nodeSelector: { kubernetes.io/os: linux }
  tolerations: [{ operator: Exists }]
  affinity: {}
  priorityClassName: system-node-critical
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}
  terminationGracePeriodSeconds: 30
  extraEnv: []

# Holds the block devices, wherever a disk-server runs. A node's volumes end with this pod, so it is replaced only when
# you delete it.
diskHolder:
  # A whole reference. When empty it keeps the image that it has, or at first takes `nodeImage`.
  image: ''
  resources:
    # No limit: being killed for memory would fail every volume on the node.
    requests: { cpu: 10m, memory: 32Mi }
  podAnnotations: {}

nats:
  # Runs NATS with JetStream. For your own server, switch this off and fill in `external`.
  enabled: true
  # 1 or 3. With 3, each stream has three copies.
  replicas: 1
  # A Secret with each NATS user's password under the user's name; `podtender nats secret` prints one.
  # When empty, the chart makes up passwords and keeps them across upgrades, which needs a live cluster.
  existingSecret: ''
  # A Secret for the key `reader` alone. When empty, that password is copied to a Secret of the chart's own.
  existingReaderSecret: ''
  # Further read-only users, for teams' own subscribers. Each may keep the durable consumers of events that it names.
  #   - name: billing
  #     consumers: [billing]   # the user's own name by default
  users: []
  # Encrypts the connections of clients and routes, with a certificate that podtender issues and renews.
  tls:
    enabled: true
    lifetime: 8760h
    # Further names or addresses under which clients reach NATS.
    extraHosts: []
  image:
    registry: docker.io
    repository: library/nats
    # It needs BusyBox, for its probes and to reload its certificate.
    tag: 2.15.1-alpine
    digest: ''
    pullPolicy: IfNotPresent
  persistence:
    # Without a volume, the state is refilled after each restart and past events are lost.
    enabled: true
    size: 2Gi
    # The cluster's default class when empty.
    storageClassName: ''
  resources:
    requests: { cpu: 50m, memory: 256Mi }
    limits: { memory: 1Gi }
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ''
  podLabels: {}
  podAnnotations: {}
  extraEnv: []
  podDisruptionBudget: { enabled: false, maxUnavailable: 1 }
  external:
    # nats://host:4222 or tls://host:4222; commas separate servers. Credentials go in `existingSecret`.
    url: ''
    # What `existingSecret` holds for each user: `password`, or `creds` for a credentials file.
    auth: password
    # One user for all services and the command line, in place of a user each.
    user: ''
    # Copies of each stream.
    streamReplicas: 1
    # A Secret with `ca.crt`.
    caSecret: ''
    # A Secret with `tls.crt` and `tls.key`, if the server asks for a client certificate.
    certSecret: ''

cli:
  # Who may use the command line without being an administrator, as the subjects of a RoleBinding.
  # They can read all that is on the bus.
  subjects: []

networkPolicy:
  enabled: false
  # Who may reach NATS besides podtender's own pods, as `from` peers.
  natsClients: []
  # Who may reach the services' metrics, as `from` peers. Empty means anyone.
  metricsClients: []
  # Where pods may connect besides the bundled NATS: DNS and the API server. Add your own NATS here.
  egress:
    - ports:
        - { port: 53, protocol: UDP }
        - { port: 53, protocol: TCP }
        # OpenShift's DNS pods listen on 5353.
        - { port: 5353, protocol: UDP }
        - { port: 5353, protocol: TCP }
        - { port: 443, protocol: TCP }
        - { port: 6443, protocol: TCP }

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: { enabled: false, labels: {}, interval: 30s }
  alertRules: { enabled: false, labels: {} }
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels: { grafana_dashboard: '1' }
