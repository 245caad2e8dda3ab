// The one object that a user asks about.
import { claimSchema, volumeSchema } from '@podtender/contracts';
import { migratorSchema } from '@podtender/migrations';
import type * as z from 'zod';
import { cronJobSchema, explainCronJob } from './cron-jobs.ts';
import { explainOther, otherObjectSchema } from './custom-resources.ts';
import type { Explanation } from './explanation.ts';
import type { Sources } from './finding.ts';
import { withNextHops } from './hops/follow.ts';
import { isWorkload, typeOf, type AnyTarget, type Kind, type Target, type WorkloadKind } from './kinds.ts';
import { explainMigrator } from './migrators.ts';
import { explainNamespace, namespaceSchema } from './namespaces.ts';
import { explainNode } from './nodes.ts';
import { nodeSchema, podSchema, workloadSchema, type Pod } from './objects.ts';
import { explainClaim, explainPod } from './pods.ts';
import { explainService, serviceSchema } from './services.ts';
import { explainVolume } from './volumes.ts';
import { explainWorkload, podsOf } from './workloads.ts';

export class NotFound extends Error {}

export async function readTarget<T>(target: AnyTarget, schema: z.ZodType<T>, { reader }: Sources): Promise<T> {
  const { kind, name, namespace } = target;
  const found = await reader.require(typeOf(target), schema, target);
  if (!found) throw new NotFound(`${kind} "${name}" not found${namespace ? ` in the namespace ${namespace}` : ''}`);
  return found;
}

type Explainer = (target: Target, sources: Sources) => Promise<Explanation>;

function explainer<T>(schema: z.ZodType<T>, explain: (object: T, sources: Sources) => Promise<Explanation>): Explainer {
  return async (target, sources) => explain(await readTarget(target, schema, sources), sources);
}

const EXPLAINERS: Record<Exclude<Kind, WorkloadKind>, Explainer> = {
  pod: explainer(podSchema, (pod, sources) => explainPod(pod, sources, { alone: true })),
  cronjob: explainer(cronJobSchema, explainCronJob),
  service: explainer(serviceSchema, explainService),
  pvc: explainer(claimSchema, explainClaim),
  pv: explainer(volumeSchema, explainVolume),
  migrator: explainer(migratorSchema, explainMigrator),
  namespace: explainer(namespaceSchema, explainNamespace),
  node: explainer(nodeSchema, explainNode),
};

export interface Explained {
  explanation: Explanation;
  /** The uids of the object's pods, newest first. */
  podUids: string[];
}

/** Explains the target without following causes into other objects, such as webhooks and Services. */
export async function explainOwn(target: AnyTarget, sources: Sources): Promise<Explained> {
  if (target.type) {
    const object = await readTarget(target, otherObjectSchema, sources);
    return { explanation: await explainOther(target, object, sources), podUids: [] };
  }
  const { kind } = target;
  if (!isWorkload(kind)) return { explanation: await EXPLAINERS[kind](target, sources), podUids: [] };
  const workload = await readTarget(target, workloadSchema, sources);
  const pods = await podsOf(kind, workload, sources);
  const created = ({ metadata }: Pod): string => metadata.creationTimestamp ?? '';
  const podUids = pods.toSorted((a, b) => created(b).localeCompare(created(a))).map(({ metadata }) => metadata.uid);
  return { explanation: await explainWorkload(kind, workload, pods, sources), podUids };
}

export async function explainTarget(target: AnyTarget, sources: Sources): Promise<Explained> {
  const { explanation, podUids } = await explainOwn(target, sources);
  return { explanation: await withNextHops(explanation, sources, { withLogs: sources.quotesOutput }), podUids };
}
