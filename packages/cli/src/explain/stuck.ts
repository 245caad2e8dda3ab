// Everything that is stuck.
import { claimSchema, hasEnded } from '@podtender/contracts';
import { looksWell as claimLooksWell } from './causes/disks.ts';
import { lacksPods } from './causes/workloads.ts';
import {
  explainClaim,
  explainPod,
  explainWorkload,
  heldBy,
  inBatches,
  looksWell,
  type Explanation,
  type Held,
} from './explanation.ts';
import type { Sources } from './finding.ts';
import { podSchema, TYPES, workloadSchema, type Pod } from './objects.ts';

export interface StuckObjects {
  /** Longest first. */
  items: Explanation[];
  held: Held;
}

/** Those that cannot make their pods. A pod that exists speaks for itself. */
async function stuckWorkloads(sources: Sources): Promise<Explanation[]> {
  const { reader } = sources;
  const lists = (['job', 'deployment', 'statefulset'] as const).map(async (kind) => {
    const suspects = await reader.listIfAllowed(TYPES[kind], workloadSchema, {
      namespace: reader.namespace,
      // Queues keep thousands of Jobs suspended on purpose.
      keep: (workload) => lacksPods(kind, workload) && !workload.spec.suspend && !workload.spec.paused,
    });
    return inBatches(suspects, (workload) => explainWorkload(kind, workload, [], sources));
  });
  return (await Promise.all(lists)).flat();
}

export async function findStuck(sources: Sources): Promise<StuckObjects> {
  const { reader } = sources;
  const { namespace } = reader;
  const suspect = (pod: Pod): boolean => !looksWell(pod) && (!hasEnded(pod) || Boolean(pod.metadata.deletionTimestamp));
  const pods = await reader.list(TYPES.pod, podSchema, { namespace, keep: suspect });
  const claims = await reader.listIfAllowed(TYPES.pvc, claimSchema, {
    namespace,
    keep: (each) => !claimLooksWell(each),
  });
  const ofPods = await inBatches(pods, (pod) => explainPod(pod, sources));
  const all = [
    ...ofPods,
    ...(await inBatches(claims, (claim) => explainClaim(claim, sources))),
    ...(await stuckWorkloads(sources)),
  ];
  const order = ({ since, namespace, name }: Explanation): string => `${since ?? ''} ${namespace} ${name}`;
  return {
    items: all.filter(({ stuck }) => stuck).sort((a, b) => (order(a) < order(b) ? -1 : 1)),
    held: heldBy(pods.filter((_, index) => ofPods[index]?.stuck)),
  };
}
