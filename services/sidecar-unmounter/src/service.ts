import { sleep, withDeadline } from '@podtender/async';
import { podSchema, rule, type Pod, type State } from '@podtender/contracts';
import { defineService, sharedChanges } from '@podtender/runtime';
import { identityOf, mayHaveFinished, podKey, type Policy } from '@podtender/sidecars';
import { Attempts } from './attempts.ts';
import { settings } from './config.ts';
import { dryRun } from './controllers/dry-run.ts';
import { SidecarReconciler } from './controllers/sidecars.ts';
import { StopLeases } from './stop-leases.ts';

const DRAIN_POLL_MS = 250;

/** Any change to a finished pod is worth a reconcile, since it may confirm a stop. A resync wants only the hung ones. */
function needsReconcile({ object, deleted }: State<Pod>, isResync: boolean, policy: Policy): boolean {
  const hung = !deleted && object.status?.phase === 'Running' && object.metadata.deletionTimestamp === undefined;
  return (!isResync || hung) && mayHaveFinished(object, policy);
}

export default defineService({
  name: 'sidecar-unmounter',
  settings,
  access: {
    reads: ['pods'],
    events: ['sidecar'],
    sharesWork: true,
    workloadRules: [
      rule('pods', 'get'),
      rule('pods/exec', 'get', 'create'),
      rule('pods/portforward', 'get', 'create'),
      rule('events', 'create', 'patch'),
    ],
    ownRules: [rule('leases.coordination.k8s.io', 'list', 'create', 'update', 'delete')],
  },
  setUp(manager) {
    const { kube, settings: config } = manager;
    const leases = new StopLeases(kube, config.ownNamespace, manager.replica);
    const attempts = new Attempts(kube, config.stopTimeout, (pod) => void controller.add(pod));
    const reconciler = new SidecarReconciler(manager, leases, attempts);
    const pods = sharedChanges(manager, {
      resource: 'pods',
      schema: podSchema,
      keyOf: identityOf,
      wants: (state, isResync) => needsReconcile(state, isResync, config.policy),
      resyncMs: config.sweepInterval,
      resyncOnly: '"terminated"',
      observeOnly: config.dryRun,
    });
    // Finds the leases of a replica that died, even where their pods have left the bus.
    const leased = {
      keys: async (signal: AbortSignal) => (await leases.all(signal)).map(({ pod }) => pod),
      everyMs: config.sweepInterval,
      topic: `the stop leases in ${config.ownNamespace}`,
    };
    const controller = manager.control({
      name: 'sidecars',
      idOf: podKey,
      sources: [pods],
      resync: config.dryRun ? undefined : leased,
      concurrency: config.concurrency,
      timeoutMs: 2 * config.apiTimeout,
      reconcile: (pod, { signal }) =>
        config.dryRun ? dryRun(manager, pod, signal) : reconciler.reconcile(pod, signal),
    });
    manager.metrics.gauge('sidecar_stops_running', 'Stop commands in progress.', [], () => [[{}, attempts.size]]);

    // Commands in flight keep their leases until they end, so that no other replica repeats them.
    manager.onStop(async (cancel) => {
      while (attempts.size > 0 && !cancel.aborted) {
        await withDeadline(cancel, config.apiTimeout, (signal) =>
          Promise.allSettled(attempts.pods().map((pod) => reconciler.reconcile(pod, signal))),
        );
        await sleep(DRAIN_POLL_MS, cancel);
      }
    });
  },
});
