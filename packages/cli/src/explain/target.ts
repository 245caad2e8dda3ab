// The one object that a user asks about.
import { claimSchema } from '@podtender/contracts';
import { pathOf, selectorText } from '@podtender/kube';
import type * as z from 'zod';
import { EXIT, Failure } from '../exit.ts';
import { explainClaim, explainPod, explainWorkload, type Explanation } from './explanation.ts';
import type { Sources } from './finding.ts';
import { podSchema, TYPES, workloadSchema, type Kind, type Pod, type Workload } from './objects.ts';

export interface Target {
  kind: Kind;
  name: string;
}

const SPELLINGS: [Kind, RegExp][] = [
  ['pod', /^(po|pods?)$/],
  ['job', /^jobs?((\.v1)?\.batch)?$/],
  ['deployment', /^(deploy|deployments?)((\.v1)?\.apps)?$/],
  ['statefulset', /^(sts|statefulsets?)((\.v1)?\.apps)?$/],
  ['pvc', /^(pvcs?|persistentvolumeclaims?)$/],
];

export function kindOf(type: string): Kind | undefined {
  return SPELLINGS.find(([, spelling]) => spelling.test(type.toLowerCase()))?.[0];
}

/** Takes `web-0`, `job/etl` and `job etl`. */
export function parseTarget(words: string[]): Target {
  const parts = words.flatMap((word) => word.split('/'));
  const [type = '', name = '', ...more] = parts.length === 1 ? ['pod', ...parts] : parts;
  const kind = kindOf(type);
  if (kind && /^[a-z0-9][-.a-z0-9]*$/.test(name) && more.length === 0) return { kind, name };
  const forms = SPELLINGS.map(([each]) => `${each}/NAME`).join(', ');
  throw new Failure(`cannot explain "${words.join(' ')}"; name one pod, or one of ${forms}`, EXIT.usage);
}

function isOwner(kind: Kind, { metadata }: Workload, pod: Pod): boolean {
  const hash = pod.metadata.labels?.['pod-template-hash'] ?? '';
  return (pod.metadata.ownerReferences ?? []).some((owner) =>
    kind === 'deployment'
      ? owner.kind === 'ReplicaSet' &&
        owner.name.endsWith(hash) &&
        metadata.name.startsWith(owner.name.slice(0, -hash.length - 1))
      : owner.uid === metadata.uid,
  );
}

/** With the uids of the pods that belong to it, newest first. */
export async function explainTarget(
  { kind, name }: Target,
  sources: Sources,
): Promise<{ explanation: Explanation; podUids: string[] }> {
  const { reader } = sources;
  const { namespace } = reader;
  const read = async <T>(schema: z.ZodType<T>): Promise<T> => {
    const found = await reader.kube.get(pathOf(TYPES[kind], namespace, name), schema, reader.signal);
    if (!found) throw new Error(`${kind} "${name}" not found in the namespace ${namespace ?? ''}`);
    return found;
  };
  if (kind === 'pod') return { explanation: await explainPod(await read(podSchema), sources), podUids: [] };
  if (kind === 'pvc') return { explanation: await explainClaim(await read(claimSchema), sources), podUids: [] };
  const workload = await read(workloadSchema);
  const labelSelector = selectorText(workload.spec.selector ?? {});
  const keep = (pod: Pod): boolean => isOwner(kind, workload, pod);
  const pods = await reader.list(TYPES.pod, podSchema, { namespace, labelSelector, keep });
  const created = ({ metadata }: Pod): string => metadata.creationTimestamp ?? '';
  const podUids = pods.toSorted((a, b) => created(b).localeCompare(created(a))).map(({ metadata }) => metadata.uid);
  return { explanation: await explainWorkload(kind, workload, pods, sources), podUids };
}
