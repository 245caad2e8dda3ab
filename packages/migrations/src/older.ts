// What still runs an older release's code, or would later.
import { hasEnded, objectMetaSchema, stringMap, type Pod } from '@podtender/contracts';
import type { ResourceType } from '@podtender/kube';
import * as z from 'zod';
import { entryOf, isSame, olderThan } from './history.ts';
import { memberOf, runsMigration } from './members.ts';
import { selectorOf, type HistoryEntry } from './migrator.ts';
import { NO_WAIT } from './names.ts';
import { isWrittenAs, labelledReleaseOf, releaseOf, repositoryOf, type PodOutline } from './release.ts';
import type { Scene, Workload } from './scene.ts';

export const WORKLOAD_TYPES: ResourceType[] = [
  ...['deployments', 'statefulsets', 'daemonsets', 'replicasets'].map((plural) => ({ apiVersion: 'apps/v1', plural })),
  ...['cronjobs', 'jobs'].map((plural) => ({ apiVersion: 'batch/v1', plural })),
];

const templateSchema = z.object({
  metadata: z.object({ labels: stringMap.optional(), annotations: stringMap.optional() }).default({}),
  spec: z.object({ containers: z.array(z.object({ name: z.string(), image: z.string().optional() })) }),
});
const workloadSchema = z.object({
  metadata: objectMetaSchema,
  spec: z.object({
    replicas: z.number().optional(),
    template: templateSchema.optional(),
    jobTemplate: z.object({ spec: z.object({ template: templateSchema }) }).optional(),
  }),
  status: z.object({ conditions: z.array(z.object({ type: z.string(), status: z.string() })).optional() }).optional(),
});

/** Undefined for one that will make no more pods. */
export function workloadFrom({ plural }: ResourceType, item: unknown): Workload | undefined {
  const { metadata, spec, status } = workloadSchema.parse(item);
  const template = spec.template ?? spec.jobTemplate?.spec.template;
  const finished = status?.conditions?.some((each) => each.status === 'True' && /^(Complete|Failed)$/.test(each.type));
  const retired =
    plural === 'replicasets' && spec.replicas === 0 && metadata.ownerReferences?.some(({ controller }) => controller);
  if (!template || finished || retired || metadata.deletionTimestamp) return undefined;
  const hasPods = plural === 'daemonsets' || (spec.replicas ?? 0) > 0;
  return { name: `${plural.slice(0, -1)}/${metadata.name}`, template, hasPods };
}

type View = Pick<Scene, 'migrator' | 'status' | 'pods'>;

function podsOf(entry: HistoryEntry, { migrator, status, pods }: View): Pod[] {
  return pods.filter((pod) => isSame(status, memberOf(pod, migrator).release, entry));
}

/** What asked not to wait, and has an image that the application has not, is taken to be no part of it. */
function isBystander(pod: PodOutline, entry: HistoryEntry, view: View): boolean {
  const { spec } = view.migrator;
  if (pod.metadata.annotations?.[NO_WAIT] !== 'true' || labelledReleaseOf(pod, spec) !== undefined) return false;
  const repository = repositoryOf(pod, spec?.container);
  return !podsOf(entry, view).some((each) => repositoryOf(each, spec?.container) === repository);
}

/** Terminating ones count. So do those that run a release which was never migrated, since nothing says that it is newer. */
export function olderPods(entry: HistoryEntry, view: View): Pod[] {
  const { migrator, status, pods } = view;
  const older = olderThan(status, entry);
  return pods.filter((pod) => {
    if (hasEnded(pod) || runsMigration(pod.metadata.labels, migrator)) return false;
    const { release, state } = memberOf(pod, migrator);
    if (isSame(status, release, entry)) return false;
    const known = entryOf(status, release);
    return known && older.includes(known) ? true : state !== 'waiting' && !isBystander(pod, entry, view);
  });
}

const podConditionsSchema = z.array(z.object({ type: z.string(), status: z.string() })).catch([]);

export function hasReadyPod(entry: HistoryEntry, view: View): boolean {
  const isReady = ({ status }: Pod): boolean =>
    podConditionsSchema.parse(status?.conditions).some((each) => each.type === 'Ready' && each.status === 'True');
  return podsOf(entry, view).some((pod) => !pod.metadata.deletionTimestamp && isReady(pod));
}

/** Each with the release of its template. */
export function olderWorkloads(entry: HistoryEntry, scene: Scene): string[] {
  const { migrator, status, due, workloads = [] } = scene;
  const selects = selectorOf(migrator);
  const older = olderThan(status, entry);
  return workloads.flatMap(({ name, template, hasPods }) => {
    const { labels } = template.metadata;
    if (!selects(labels) || runsMigration(labels, migrator)) return [];
    const written = releaseOf(template, migrator.spec);
    const known = entryOf(status, written) ?? status.history?.find(({ release }) => isWrittenAs(release, written));
    // A step that was added later may belong to a release whose pods are yet to be made.
    if (entry.post?.addedLater && !isSame(status, known?.release ?? '', entry) && !isBystander(template, entry, scene))
      return `${name} (${written})`;
    const isOlder = known
      ? older.includes(known)
      : !hasPods && !due.some((release) => isWrittenAs(release, written)) && !isBystander(template, entry, scene);
    return isOlder ? `${name} (${written})` : [];
  });
}
