import { every, sleep } from '@podtender/async';
import { CLAIMS, kubeObjectSchema, MIGRATORS, rule } from '@podtender/contracts';
import { resourceOf, TYPES, WORKLOAD_KINDS } from '@podtender/diagnosis';
import { NAMESPACES, pathOf } from '@podtender/kube';
import { again, defineService, type Manager, type Term } from '@podtender/runtime';
import { settings, type Settings } from './config.ts';
import { DeliveryReconciler } from './controllers/deliveries.ts';
import { CLUSTER, IncidentReconciler, SLOW } from './controllers/incidents.ts';
import { Records } from './records.ts';
import { SinkHealth } from './sink-health.ts';
import { sinksOf, type Sink } from './sinks.ts';
import { READS, SuspectIndex } from './suspect-index.ts';

const TIMEOUT_MS = 300_000;
const RESYNC_MS = 600_000;
/** How long changes are collected before their namespace is looked at. */
const BURST_MS = 200;
/** A new process needs a moment to replay its views, and must not list the whole cluster meanwhile. */
const REPLAY_GRACE_MS = 30_000;

interface Leading {
  term: Term;
  records: Records;
  reconciler: IncidentReconciler;
}

/** Starts the delivery controllers, and returns a function that triggers a delivery to every sink. */
function startDeliveries(manager: Manager<Settings>, term: Term, records: Records, health: SinkHealth): () => void {
  const sinks = sinksOf(manager);
  const deliverer = new DeliveryReconciler(manager, records, sinks, health);
  const once = { idOf: String, concurrency: 1, timeoutMs: TIMEOUT_MS };
  const cleanUp = term.control<string>({
    ...once,
    name: 'records',
    resync: {
      // A former leader that was paused may have added a record.
      keys: (_, { isRoutine }) => (isRoutine ? records.reread() : Promise.resolve()).then(() => ['resolved']),
      everyMs: 10 * manager.settings.alertInterval,
    },
    reconcile: () => deliverer.forget().then(() => again(manager.settings.alertInterval)),
  });
  const deliveries = term.control<Sink>({
    name: 'deliveries',
    idOf: ({ name }) => name,
    resync: { keys: () => sinks, everyMs: RESYNC_MS },
    concurrency: sinks.length,
    timeoutMs: TIMEOUT_MS,
    reconcile: (sink, { signal }) =>
      deliverer.reconcile(sink, signal).finally(() => cleanUp.addAfter('resolved', BURST_MS)),
  });
  // Skip a sink that is down, so that its back-off holds.
  return () => sinks.forEach((sink) => health.isDown(sink.name) || void deliveries.add(sink));
}

function startIncidents(
  manager: Manager<Settings>,
  suspects: SuspectIndex,
  { term, records, reconciler }: Leading,
): void {
  const { kube, settings: config } = manager;
  const everywhere = async (signal: AbortSignal): Promise<string[]> => {
    if (config.namespaces.length > 0) return config.namespaces;
    return [
      CLUSTER,
      ...(await kube.list({ path: pathOf(NAMESPACES) }, (item) => kubeObjectSchema.parse(item).metadata.name, signal)),
    ];
  };
  const keys = async (signal: AbortSignal): Promise<string[]> => [
    ...(await records.all()).map(({ scope }) => scope),
    ...(suspects.whyStale() ? await everywhere(signal) : suspects.scopes),
  ];
  const controller = term.control<string>({
    name: 'incidents',
    idOf: (scope) => scope || '(cluster)',
    sources: [suspects.source(BURST_MS, (scope, touched) => reconciler.touch(scope, touched))],
    resync: { keys, everyMs: RESYNC_MS, whileStaleMs: SLOW * config.scanInterval },
    concurrency: 4,
    timeoutMs: TIMEOUT_MS,
    reconcile: (scope, { signal }) => reconciler.reconcile(scope, signal),
  });
  term.run((signal) =>
    every(SLOW * config.scanInterval, signal, () => {
      const scope = reconciler.expireStalest();
      if (scope !== undefined) void controller.add(scope, 'resync');
      // The bus does not announce an incident that a paused former leader opened late, so requeue every open incident's
      // scope. That alone causes no API call.
      for (const { scope: its, resolvedAt } of records.known) if (!resolvedAt) void controller.add(its, 'resync');
    }),
  );
}

export default defineService({
  name: 'diagnoser',
  settings,
  access: {
    onlyWith: ['alertmanagerUrl', 'webhookUrl'],
    reads: READS,
    events: ['incident'],
    // No logs, no Secrets and no ConfigMaps.
    workloadRules: [
      ...['pods', CLAIMS, MIGRATORS, 'controllerrevisions.apps', 'cronjobs.batch'].map((each) =>
        rule(each, 'get', 'list'),
      ),
      ...WORKLOAD_KINDS.map((kind) => rule(resourceOf(TYPES[kind]), 'get', 'list')),
      ...['events', 'poddisruptionbudgets.policy'].map((each) => rule(each, 'list')),
      ...['services', 'resourcequotas', 'serviceaccounts'].map((each) => rule(each, 'get')),
    ],
    clusterRules: [
      ...['nodes', 'persistentvolumes', 'namespaces'].map((each) => rule(each, 'get', 'list')),
      ...['storageclasses.storage.k8s.io', 'runtimeclasses.node.k8s.io'].map((each) => rule(each, 'get')),
      ...['volumeattachments.storage.k8s.io', 'apiservices.apiregistration.k8s.io'].map((each) => rule(each, 'list')),
      ...['mutating', 'validating'].map((kind) =>
        rule(`${kind}webhookconfigurations.admissionregistration.k8s.io`, 'list'),
      ),
    ],
    ownRules: [rule('leases.coordination.k8s.io', 'get', 'list', 'create', 'update', 'delete')],
  },
  setUp(manager) {
    const suspects = new SuspectIndex(manager);
    const health = new SinkHealth(manager);
    const graceUntil = performance.now() + Math.min(REPLAY_GRACE_MS, SLOW * manager.settings.scanInterval);
    let leading: Leading | undefined;
    manager.lead({ role: 'incidents', topic: 'its controllers' }, async (term) => {
      health.clear();
      const records = new Records(manager.kube, manager.settings.ownNamespace, term.guard);
      const reconciler = new IncidentReconciler(
        manager,
        suspects,
        records,
        startDeliveries(manager, term, records, health),
      );
      leading = { term, records, reconciler };
      while (suspects.whyStale() && performance.now() < graceUntil && !term.signal.aborted)
        await sleep(BURST_MS, term.signal);
      startIncidents(manager, suspects, { term, records, reconciler });
    });
    const active = (): typeof leading => (leading?.term.signal.aborted === false ? leading : undefined);
    manager.metrics.gauge(
      'incident_pods',
      'An open incident, with the pods that it holds.',
      ['workload_namespace', 'kind', 'name', 'cause'],
      () =>
        (active()?.records.known ?? []).flatMap(({ incident: { namespace, kind, name, cause, pods }, resolvedAt }) =>
          resolvedAt ? [] : [[{ workload_namespace: namespace, kind, name, cause }, pods]],
        ),
    );
    manager.metrics.gauge('incident_sink_up', 'Whether the last delivery to a sink worked.', ['sink'], () =>
      active() ? sinksOf(manager).map(({ name }) => [{ sink: name }, Number(!health.isDown(name))]) : [],
    );
    // These troubles appear in `podtender status`. They leave the pod ready, so that they block no upgrade.
    const permission = (gap: string): string =>
      `${gap.replace(/^you may not read (.*)/, 'it may not read $1; give its ServiceAccount that permission')}. Until then it resolves no incident there`;
    manager.addStatus(() => ({
      troubles: active() ? [...health.troubles, ...(active()?.reconciler.gaps ?? []).map(permission)] : [],
    }));
  },
});
