import { keyOf, podSchema, type ObjectName, type Pod } from '@podtender/contracts';
import { pathOf, PODS, unless } from '@podtender/kube';
import {
  awaitedReleases,
  GATE,
  gateIndex,
  getMigrator,
  mayStart,
  RELEASES,
  revisionOf,
  waiterName,
  type Notice,
} from '@podtender/migrations';
import { done, stalled, type Outcome } from '@podtender/runtime';
import type { ReconcileContext } from '../context.ts';
import { eventsFor } from '../events.ts';

/** The releases that the pod's scheduling gate waits for, by Migrator. Migrators with a waiter are left out. */
export function gatedReleases(pod: Pod): [migrator: string, release: string][] {
  const waiters = new Set(pod.spec.initContainers?.map(({ name }) => name));
  return [...awaitedReleases(pod)].filter(([migrator]) => !waiters.has(waiterName(migrator)));
}

function stranded(cause: string): Notice {
  return { what: 'stranded', series: cause, message: `The pod stays behind the gate ${GATE}: ${cause}`, data: {} };
}

/** Takes podtender's gate, and no other, off a pod whose releases may all start. */
export async function reconcileGate(context: ReconcileContext, { namespace, name }: ObjectName): Promise<Outcome> {
  const { kube, events, signal } = context;
  const key = `pod ${keyOf({ namespace, name })}`;
  const path = pathOf(PODS, namespace, name);
  const pod = await kube.get(path, podSchema, signal);
  if (!pod || gateIndex(pod) === -1) return events.recordOngoing(key, []).then(() => done);
  const { uid } = pod.metadata;
  const verdicts = await Promise.all(
    gatedReleases(pod).map(async ([migrator, release]) => {
      const found = await getMigrator(kube, { namespace, name: migrator }, signal);
      return { migrator, exists: found !== undefined, open: found && mayStart(found.status, release, revisionOf(pod)) };
    }),
  );
  const causes = verdicts.flatMap(({ migrator, exists }) =>
    exists ? [] : `there is no Migrator ${migrator}; apply it, or replace the pod`,
  );
  if (awaitedReleases(pod).size === 0)
    causes.push(`it has no annotation ${RELEASES}; take the gate out of its manifest`);
  await events.recordOngoing(
    key,
    eventsFor({ apiVersion: 'v1', kind: 'Pod', namespace, name, uid }, causes.map(stranded)),
  );
  if (causes.length > 0) return stalled(causes.join('; '));
  if (verdicts.some(({ open }) => !open)) return done;
  const gate = `/spec/schedulingGates/${gateIndex(pod)}`;
  const body = [
    { op: 'test', path: '/metadata/uid', value: uid },
    { op: 'test', path: `${gate}/name`, value: GATE },
    { op: 'remove', path: gate },
  ];
  context.assertActive();
  await unless(kube.send({ method: 'PATCH', path, body, signal }), 404);
  return done;
}
