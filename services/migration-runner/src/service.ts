import { keyOf, LEADER_ELECTION, MIGRATORS, nameOf, rule, type ObjectName } from '@podtender/contracts';
import { gateIndex, listMigrators, mayStart, selectedPodOf, type Snapshot } from '@podtender/migrations';
import { defineService, type Manager, type Term } from '@podtender/runtime';
import { settings, type Settings } from './config.ts';
import { reconcileGate } from './controllers/gates.ts';
import { MigratorReconciler } from './controllers/migrators.ts';
import { exposeMigrators } from './metrics.ts';
import { Sources, WORKLOADS } from './sources.ts';
import { Sweep } from './sweep.ts';

const RECONCILE_TIMEOUT_MS = 120_000;
const RECHECK_MS = 2000;
/** The post step reads the status of these resources to learn whether their rollout is over. */
const ROLLOUT_CONTROLLERS = [
  'rollouts.argoproj.io',
  'canaries.flagger.app',
  ...['revisions', 'configurations', 'services'].map((plural) => `${plural}.serving.knative.dev`),
];

function startControllers({ kube, settings: config, events }: Manager<Settings>, sources: Sources, term: Term): void {
  const shared = { idOf: keyOf, concurrency: config.migratorConcurrency, timeoutMs: RECONCILE_TIMEOUT_MS };
  const gates = term.control<ObjectName>({
    ...shared,
    name: 'gates',
    sources: sources.ofGates(),
    resync: {
      keys: () => [...sources.pods.lastKnown(), ...[...sources.pods.unknown.keys()].map(nameOf)],
      everyMs: config.migratorSweepInterval,
    },
    reconcile: (pod, guard) => reconcileGate({ kube, settings: config, events, ...guard }, pod),
  });
  const sweep = new Sweep();
  // Needs no bus, so that gates open while NATS is down.
  const onSaved = (snapshot: Snapshot): void => {
    const { migrator, pods } = snapshot;
    if (sources.noteRead(snapshot)) migrators.addAfter(migrator.metadata, RECHECK_MS);
    sweep.noteRead(migrator);
    for (const pod of pods.filter((each) => gateIndex(each) !== -1)) {
      const { release, revision } = selectedPodOf(pod, migrator);
      if (mayStart(migrator.status, release, revision)) void gates.add(pod.metadata);
    }
  };
  const leader = { onSaved, missingSince: new Map<string, number>() };
  const migrators = term.control<ObjectName>({
    ...shared,
    name: 'migrators',
    sources: sources.ofMigrators(),
    resync: {
      keys: async (signal, { isRoutine }) =>
        sweep.choose(await listMigrators(kube, config.namespaces, signal), isRoutine),
      everyMs: config.migratorSweepInterval,
      whileStaleMs: config.outagePollInterval,
      topic: 'the list of Migrators',
    },
    reconcile: (named, guard) =>
      new MigratorReconciler({ kube, settings: config, events, ...guard }, named, leader).reconcile(),
  });
}

export default defineService({
  name: 'migration-runner',
  settings,
  access: {
    reads: [MIGRATORS, 'pods', 'jobs.batch', 'cronjobs.batch', ...WORKLOADS],
    events: ['migration'],
    workloadRules: [
      rule(MIGRATORS, 'get', 'list'),
      rule(MIGRATORS.replace('.', '/status.'), 'patch'),
      rule('jobs.batch', 'get', 'list', 'create', 'patch', 'delete'),
      // An exclusive migration deletes the old pods.
      rule('pods', 'get', 'list', 'patch', 'delete'),
      rule('pods/eviction', 'create'),
      // An annotation on an old ReplicaSet wakes its Deployment.
      rule('replicasets.apps', 'get', 'list', 'patch'),
      ...WORKLOADS.map((each) => rule(each, 'get', 'list')),
      rule('cronjobs.batch', 'list'),
      rule('persistentvolumeclaims', 'get'),
      // The history's backup is a ControllerRevision. Where the API server enforces it, changing owners needs `delete`.
      rule('controllerrevisions.apps', 'get', 'list', 'create', 'update', 'delete'),
      ...ROLLOUT_CONTROLLERS.map((each) => rule(each, 'get')),
      rule('events', 'create', 'list'),
    ],
    ownRules: [LEADER_ELECTION],
  },
  setUp(manager) {
    const sources = new Sources(manager);
    let leading: Term | undefined;
    // It does not wait for NATS: without the bus it polls the API server.
    manager.lead({ role: 'migrations', topic: 'its controllers' }, (term) =>
      startControllers(manager, sources, (leading = term)),
    );
    exposeMigrators(manager, () => (leading?.signal.aborted === false ? sources.migrators.lastKnown() : []));
  },
});
