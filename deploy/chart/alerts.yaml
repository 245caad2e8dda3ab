# A group named for a service is left out when that service is off. docs/operations/monitoring.md says what to do about each alert.
groups:
  - name: podtender
    rules:
      - alert: PodtenderServiceNotReady
        expr: podtender_ready{namespace="RELEASE_NAMESPACE"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.pod }}{{ with $labels.component }} ({{ . }}){{ end }} is waiting for something; `podtender status` says for what.'
      - alert: PodtenderMessagesSetAside
        expr: increase(podtender_messages_set_aside_total{namespace="RELEASE_NAMESPACE"}[15m]) > 0
        labels: { severity: info }
        annotations:
          summary: '{{ $labels.pod }} skipped bus messages that it could not read.'
  - name: podtender-watcher
    rules:
      - alert: PodtenderFeedStale
        expr: >-
          max by (resource, feed_namespace) (podtender_feed_synced{namespace="RELEASE_NAMESPACE"}) == 0
          or absent(podtender_feed_synced{namespace="RELEASE_NAMESPACE"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'The bus is not following the cluster ({{ or $labels.resource "no watcher leads" }}).'
      - alert: PodtenderStreamFull
        expr: sum(increase(podtender_feed_stream_full_total{namespace="RELEASE_NAMESPACE"}[5m])) > 0
        labels: { severity: critical }
        annotations:
          summary: "NATS has no room for the cluster's state."
      - alert: PodtenderObjectRefused
        expr: increase(podtender_feed_refused_total{namespace="RELEASE_NAMESPACE"}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: 'One of the {{ $labels.resource }} is too large for the bus; the watcher logs its name.'
  - name: podtender-sidecar-unmounter
    rules:
      - alert: PodtenderSidecarStuck
        expr: sum(increase(podtender_events_total{namespace="RELEASE_NAMESPACE",topic="sidecar",what="stuck"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: 'A sidecar keeps a finished pod running; `podtender events --topic sidecar` says which and why.'
  - name: podtender-recovery
    rules:
      - alert: PodtenderPodsLost
        expr: sum(increase(podtender_events_total{namespace="RELEASE_NAMESPACE",topic="application",what="pods-lost"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: 'Unfinished pods vanished while podtender was not watching; `podtender apps report` names them.'
  - name: podtender-runtimeclass-cache
    rules:
      - alert: PodtenderRuntimeClassTrouble
        expr: max(podtender_runtime_class_warnings{namespace="RELEASE_NAMESPACE"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'Pods lack their runtime handler or their class; `podtender runtime-class` names them.'
  - name: podtender-injector
    rules:
      - alert: PodtenderWebhookErrors
        expr: sum(increase(podtender_admissions_total{namespace="RELEASE_NAMESPACE",outcome="failed"}[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: 'The injector could not review some pods, which were refused or admitted without waiting for their migration; its log says why.'
      - alert: PodtenderInjectorDown
        expr: absent(podtender_certificate_expiry_seconds{namespace="RELEASE_NAMESPACE"})
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: 'No injector is available, so namespaces with a Migrator get no new pods.'
      - alert: PodtenderCertificateExpiring
        expr: min(podtender_certificate_expiry_seconds{namespace="RELEASE_NAMESPACE"}) < 7 * 86400
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The webhook's certificate expires within a week, and has not been replaced."
  - name: podtender-migration-runner
    rules:
      - alert: PodtenderMigrationFailed
        expr: podtender_migrator_unready_seconds{namespace="RELEASE_NAMESPACE",reason=~"MigrationsFailed|ReleaseFenced|Error|CreateError"} > 60
        labels: { severity: warning }
        annotations:
          summary: 'The Migrator {{ $labels.migrator }} holds a rollout; `podtender migrations -A` says why.'
      - alert: PodtenderMigrationSlow
        expr: podtender_migrator_unready_seconds{namespace="RELEASE_NAMESPACE",reason=~"MigrationsRunning|ReplacingPods|StaleJob|WaitingFor.*"} > 3600
        labels: { severity: info }
        annotations:
          summary: 'The Migrator {{ $labels.migrator }} has not been ready for an hour; `podtender migrations -A` says what it waits for.'
      - alert: PodtenderPostMigrationFailed
        expr: podtender_migrator_post_pending_seconds{namespace="RELEASE_NAMESPACE",reason=~"PostMigrationsFailed|Error|CreateError"} > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: 'The post step of the Migrator {{ $labels.migrator }} has failed, or cannot run; `podtender migrations -A` says why.'
  - name: podtender-disk-provisioner
    rules:
      - alert: PodtenderDiskFailures
        expr: sum by (what) (increase(podtender_events_total{namespace="RELEASE_NAMESPACE",topic="disk",what=~".*-failed"}[35m])) > 0
        for: 45m
        labels: { severity: warning }
        annotations:
          summary: 'Disks keep reporting {{ $labels.what }}; `podtender events` says which, and why.'
      - alert: PodtenderDiskCredentialsExpiring
        expr: max(podtender_disk_renewals_overdue{namespace="RELEASE_NAMESPACE"}) > 0
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: 'The SAS of {{ $value }} volumes cannot be renewed, and their disks fail when it expires.'
      - alert: PodtenderDiskProvisionerDown
        expr: absent(podtender_disk_renewals_overdue{namespace="RELEASE_NAMESPACE"})
        for: 30m
        labels: { severity: critical }
        annotations:
          summary: 'No disk-provisioner runs, so claims wait and the SAS of mounted disks is not renewed.'
  - name: podtender-disk-server
    rules:
      - alert: PodtenderVolumeStalled
        expr: podtender_attached_disks{namespace="RELEASE_NAMESPACE",state="stalled"} > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: 'I/O to a disk waits for Azure, and will fail if that lasts; the log of {{ $labels.pod }} says why.'
  - name: podtender-disk-attacher
    rules:
      - alert: PodtenderVolumeFailed
        expr: sum(increase(podtender_events_total{namespace="RELEASE_NAMESPACE",topic="attachment",what="failed"}[15m])) > 0
        labels: { severity: critical }
        annotations:
          summary: 'A pod has lost its disk and must be deleted; `podtender events --topic attachment` names it.'
  - name: podtender-diagnoser
    rules:
      - alert: PodtenderSinkDown
        expr: podtender_incident_sink_up{namespace="RELEASE_NAMESPACE"} == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The diagnoser cannot deliver to its sink {{ $labels.sink }}; `podtender status` says why.'
