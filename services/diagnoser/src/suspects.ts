// A suspect is an object that may be stuck, judging by the bus. The API server is read only once a suspect has lasted
// for a while, or has changed.
import {
  claimSchema,
  kubeObjectSchema,
  podSchema,
  volumeSchema,
  type KubeObject,
  type Pod,
} from '@podtender/contracts';
import {
  claimLooksHealthy,
  crashingUntil,
  cronJobSchema,
  isDraining,
  migratorLooksHealthy,
  nodeSchema,
  overdueFrom,
  suspectUntil,
  troubledUntil,
  volumeLooksHealthy,
  WORKLOAD_KINDS,
  workloadSchema,
  type Kind,
} from '@podtender/diagnosis';
import { migratorSchema } from '@podtender/migrations';
import type * as z from 'zod';

export interface Suspect {
  kind: Kind;
  /** Empty for a cluster-scoped kind. */
  namespace: string;
  name: string;
  /** The group that is read together, a workload and its pods, such as `deployment/web`. */
  group: string;
  /** A fingerprint of what seems to be wrong. The trouble's duration restarts when this changes. */
  state: string;
  /** Further facts, a change of which may change the cause. */
  detail: string;
  /** It is a suspect between these times, in milliseconds since 1970. */
  from: number;
  until: number;
  /** When its restarts stop counting as a crash loop. */
  settlesAt: number;
}

type Suspicion = Partial<Pick<Suspect, 'group' | 'state' | 'detail' | 'from' | 'until' | 'settlesAt'>>;
type Judge = (object: KubeObject) => Suspicion | undefined;

/** Restarts beyond this many do not count as a change. */
const MAX_RESTARTS = 3;

function groupOf({ metadata: { name, labels, ownerReferences } }: Pod): string {
  const owner = ownerReferences?.find(({ controller }) => controller);
  const hash = labels?.['pod-template-hash'];
  if (owner?.kind === 'ReplicaSet' && hash) return `deployment/${owner.name.replace(`-${hash}`, '')}`;
  return owner ? `${owner.kind.toLowerCase()}/${owner.name}` : `pod/${name}`;
}

/** Folds the states of a crash loop or a failing pull into one, so that the trouble's duration does not restart. */
function ofPod(pod: Pod): Suspicion | undefined {
  const { metadata, spec, status } = pod;
  const statuses = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  const restarted = statuses.filter(({ restartCount }) => restartCount);
  const steps = statuses.map(({ state, ready }) => {
    const reason = state?.waiting?.reason?.replace('ErrImagePull', 'ImagePullBackOff');
    return reason ?? (state?.running ? `running ${ready ?? ''}` : `ended ${state?.terminated?.exitCode ?? ''}`);
  });
  const isLooping = restarted.some(({ restartCount = 0 }) => restartCount >= MAX_RESTARTS);
  const place = [metadata.deletionTimestamp !== undefined, spec.nodeName !== undefined];
  const rest = JSON.stringify([status?.phase, steps, status?.conditions, spec.schedulingGates]);
  return {
    group: groupOf(pod),
    state: `${place.join()} ${restarted.length > 0 ? 'restarted' : rest}`,
    detail: JSON.stringify([
      metadata.annotations,
      isLooping || [rest, restarted.map(({ restartCount }) => restartCount)],
    ]),
    until: suspectUntil(pod),
    settlesAt: restarted.length > 0 ? Math.max(...restarted.map(crashingUntil)) : Infinity,
  };
}

/** Builds a Judge for one schema. An object that fails to parse is a suspect too. */
function judging<O>(schema: z.ZodType<O>, judge: (object: O) => Suspicion | boolean | undefined): Judge {
  return (object) => {
    const { data } = schema.safeParse(object);
    const found = data === undefined ? true : judge(data);
    if (!found) return undefined;
    const detail = (): string => JSON.stringify([object.metadata.deletionTimestamp, object.spec, object.status]);
    return found === true ? { detail: detail() } : { ...found, detail: found.detail ?? detail() };
  };
}

const JUDGES = new Map<Kind, Judge>([
  ['pod', judging(podSchema, (pod) => suspectUntil(pod) > Date.now() && ofPod(pod))],
  ...WORKLOAD_KINDS.map((kind): [Kind, Judge] => [
    kind,
    judging(workloadSchema, (workload) => {
      const { metadata, spec, status } = workload;
      // The count of ready pods changes with each crash, and those pods are suspects themselves.
      const own = { ...status, readyReplicas: 0, availableReplicas: 0, numberReady: 0, numberAvailable: 0 };
      const conditions = status.conditions.filter(({ type }) => type !== 'Available');
      const detail = JSON.stringify([metadata.generation, metadata.deletionTimestamp, spec, { ...own, conditions }]);
      return { until: troubledUntil(kind, workload), detail };
    }),
  ]),
  [
    'cronjob',
    judging(cronJobSchema, (each) => each.metadata.deletionTimestamp !== undefined || { from: overdueFrom(each) }),
  ],
  ['pvc', judging(claimSchema, (claim) => !claimLooksHealthy(claim))],
  ['migrator', judging(migratorSchema, (migrator) => !migratorLooksHealthy(migrator))],
  ['pv', judging(volumeSchema, (volume) => !volumeLooksHealthy(volume))],
  ['node', judging(nodeSchema, isDraining)],
  ['namespace', judging(kubeObjectSchema, ({ metadata }) => metadata.deletionTimestamp !== undefined)],
]);

export const WATCHED_KINDS: Kind[] = [...JUDGES.keys()];

/** For an object that is too large for the bus, or unreadable there. */
export function unknownSuspect(
  kind: Kind,
  { namespace = '', name }: { namespace?: string | undefined; name: string },
): Suspect {
  const times = { from: 0, until: Infinity, settlesAt: Infinity };
  return { kind, namespace, name, group: `${kind}/${name}`, state: '', detail: '', ...times };
}

/** Undefined for an object that looks healthy, and will until it changes. */
export function suspectOf(kind: Kind, object: KubeObject): Suspect | undefined {
  const suspicion = JUDGES.get(kind)?.(object);
  const suspect = suspicion && { ...unknownSuspect(kind, object.metadata), ...suspicion };
  return suspect && suspect.until > Date.now() && suspect.from < Infinity ? suspect : undefined;
}
