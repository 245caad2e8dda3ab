import { every } from '@podtender/async';
import { CLAIMS, kubeObjectSchema, MIGRATORS, rule } from '@podtender/contracts';
import { WORKLOAD_KINDS } from '@podtender/diagnosis';
import { listAll, NAMESPACES, pathOf } from '@podtender/kube';
import { defineService, type Manager, type Source, type Term } from '@podtender/runtime';
import { settings, type Settings } from './config.ts';
import { DeliveryReconciler } from './controllers/deliveries.ts';
import { CLUSTER, FULL_SCAN_MS, IncidentReconciler } from './controllers/incidents.ts';
import { Records } from './records.ts';
import { sinksOf, type Sink } from './sinks.ts';
import { READS, resourceOf, Suspects } from './suspects.ts';

const TIMEOUT_MS = 300_000;
/** Nodes, volumes and namespaces are not on the bus, and are listed at every so many scans. */
const CLUSTER_EVERY = 4;

function startControllers(
  manager: Manager<Settings>,
  term: Term,
  suspects: Suspects,
  failures: Map<string, string>,
): Records {
  const { kube, settings: config } = manager;
  const records = new Records(kube, config.ownNamespace, term.guard);
  // If it fails, the next reconcile reads them again and tells why.
  term.run((signal) => every(config.alertInterval, signal, () => records.reread().catch(() => undefined)));
  const sinks = sinksOf(manager);
  const deliverer = new DeliveryReconciler(manager, records, sinks, failures);
  const deliveries = term.control<Sink>({
    name: 'deliveries',
    idOf: ({ name }) => name,
    resync: { keys: () => sinks, everyMs: FULL_SCAN_MS },
    concurrency: sinks.length,
    timeoutMs: TIMEOUT_MS,
    reconcile: (sink, { signal }) => deliverer.reconcile(sink, signal),
  });
  const reconciler = new IncidentReconciler(manager, records, () => sinks.forEach((sink) => void deliveries.add(sink)));
  const confined = config.namespaces.length > 0;
  const ticks: Source<string> = {
    whyStale: () => (suspects.isFresh ? undefined : 'the view of pods is stale'),
    run: (controller, signal) =>
      every(config.scanInterval / 4, signal, () => {
        for (const namespace of suspects.namespaces())
          if (!confined || config.namespaces.includes(namespace)) controller.addAfter(namespace, config.scanInterval);
        for (const { scope, resolvedAt } of records.known)
          if (!resolvedAt) controller.addAfter(scope, config.scanInterval);
        if (!confined) controller.addAfter(CLUSTER, CLUSTER_EVERY * config.scanInterval);
      }),
  };
  const everywhere = async (signal: AbortSignal): Promise<string[]> => [
    ...(await records.all()).map(({ scope }) => scope),
    ...(confined
      ? config.namespaces
      : [
          CLUSTER,
          ...(await listAll(
            kube,
            { path: pathOf(NAMESPACES) },
            (item) => kubeObjectSchema.parse(item).metadata.name,
            signal,
          )),
        ]),
  ];
  term.control<string>({
    name: 'incidents',
    idOf: (scope) => scope || '(cluster)',
    sources: [ticks],
    // Without the bus it looks everywhere, so that an outage of NATS hides nothing.
    resync: { keys: everywhere, everyMs: FULL_SCAN_MS, whileStaleMs: CLUSTER_EVERY * config.scanInterval },
    concurrency: 2,
    timeoutMs: TIMEOUT_MS,
    reconcile: (scope, { signal }) => reconciler.reconcile(scope, signal),
  });
  return records;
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
      ...[
        'pods',
        CLAIMS,
        MIGRATORS,
        'controllerrevisions.apps',
        'cronjobs.batch',
        ...WORKLOAD_KINDS.map(resourceOf),
      ].map((each) => rule(each, 'get', 'list')),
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
    const suspects = new Suspects(manager);
    const failures = new Map<string, string>();
    let leading: { term: Term; records: Records } | undefined;
    manager.lead({ role: 'incidents', topic: 'its controllers' }, (term) => {
      failures.clear();
      leading = { term, records: startControllers(manager, term, suspects, failures) };
    });
    const isLeading = (): boolean => leading?.term.signal.aborted === false;
    manager.metrics.gauge(
      'incident_pods',
      'An open incident, with the pods that it holds.',
      ['workload_namespace', 'kind', 'name', 'cause'],
      () =>
        (isLeading() ? (leading?.records.known ?? []) : []).flatMap(
          ({ incident: { namespace, kind, name, cause, pods }, resolvedAt }) =>
            resolvedAt ? [] : [[{ workload_namespace: namespace, kind, name, cause }, pods]],
        ),
    );
    manager.metrics.gauge('incident_sink_up', 'Whether the last delivery to a sink worked.', ['sink'], () =>
      isLeading() ? sinksOf(manager).map(({ name }) => [{ sink: name }, Number(!failures.has(name))]) : [],
    );
    // A sink that is down is told in `podtender status`. It leaves the pod ready, so that it holds up no upgrade.
    manager.addStatus(() => ({
      troubles: isLeading() ? [...failures].map(([name, why]) => `its sink ${name} fails: ${why}`) : [],
    }));
  },
});
