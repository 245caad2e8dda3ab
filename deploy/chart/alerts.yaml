# A group named for a service is left out when that service is off. docs/operations.md says what to do about each alert.
groups:
  - name: podtender
    rules:
      - alert: PodtenderServiceNotReady
        expr: podtender_ready{namespace="RELEASE_NAMESPACE"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.pod }} is waiting for something; `podtender status` says for what.'
      - alert: PodtenderMessagesSetAside
        expr: increase(podtender_messages_set_aside_total{namespace="RELEASE_NAMESPACE"}[15m]) > 0
        labels: { severity: info }
        annotations:
          summary: '{{ $labels.pod }} passed over bus messages that it could not read.'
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
