import { ensureEventsStream } from '@podtender/bus';
import { rule } from '@podtender/contracts';
import { isNodeService } from '@podtender/manifests/catalog';
import { defineService } from '@podtender/runtime';
import { settings } from './config.ts';
import { leadFeeds } from './leadership.ts';
import { FeedMetrics } from './metrics.ts';
import { retireOldFeeds } from './retire.ts';

export default defineService({
  name: 'watcher',
  settings,
  // The watcher also gets list and watch on each resource that it watches. It deletes no Lease, but clusters such as
  // OpenShift require `delete` to set a Lease's ownerReferences.
  access: { writes: 'all', ownRules: [rule('leases.coordination.k8s.io', 'get', 'create', 'update', 'delete')] },
  async setUp(manager) {
    const { services, streamReplicas, eventsMaxAge, eventsMaxMib, heartbeatInterval } = manager.settings;
    const metrics = new FeedMetrics(manager.metrics);
    manager.addStatus(() => ({
      expects: services.filter((name) => !isNodeService(name)),
      expectsOnNodes: services.filter(isNodeService),
    }));
    // A replica that cannot reach NATS must not take a Lease from one that can.
    await manager.bus.whenConnected(manager.signal);
    leadFeeds(manager, metrics);
    // Only other services use the events stream, so a failure to create it must not hold up any feed.
    const limits = { replicas: streamReplicas, maxAgeMs: eventsMaxAge, maxBytes: eventsMaxMib * 2 ** 20 };
    manager.repeat({ topic: 'the stream of events', everyMs: heartbeatInterval }, () =>
      ensureEventsStream(manager.bus, limits),
    );
    manager.run(() => retireOldFeeds(manager));
  },
});
