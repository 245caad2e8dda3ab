// What is remembered of one pod of an application.
import type { ApplicationPod } from '@podtender/contracts';
import { podRequests, type Amounts } from '@podtender/kube';
import * as z from 'zod';
import { jobOf, queueOf, roleOf, type Grouping } from './grouping.ts';
import type { Pod } from './pod.ts';
import { outcomeOfWork, taskOf } from './tries.ts';

const PHASES = ['Pending', 'Running', 'Succeeded', 'Failed'] as const;
export type Phase = (typeof PHASES)[number];

export const NEWS = ['lost', 'found', 'finished'] as const;
export type News = (typeof NEWS)[number];

/** The stored form. Times are milliseconds since 1970. */
export const memberSchema = z.object({
  name: z.string(),
  uid: z.string(),
  createdAt: z.number(),
  phase: z.enum(PHASES),
  endedAt: z.number().optional(),
  queue: z.string().optional(),
  role: z.string().optional(),
  job: z.string().optional(),
  task: z.string().optional(),
  /** It runs on a node and always restarts, so it ends only by being deleted or evicted. */
  serves: z.boolean().optional(),
  terminating: z.boolean().optional(),
  left: z.object({ at: z.number(), lost: z.boolean() }).optional(),
  /** What the report on this gap says about the pod. Stored, so that the report can be rebuilt after a crash. */
  noted: z.object({ gap: z.number(), news: z.array(z.enum(NEWS)) }).optional(),
});
export type Member = z.infer<typeof memberSchema>;

export function isFinished(phase: string | undefined): phase is 'Succeeded' | 'Failed' {
  return phase === 'Succeeded' || phase === 'Failed';
}

export function stateOf({ phase, left }: Member): Phase | 'Lost' | 'Deleted' {
  if (!left || isFinished(phase)) return phase;
  return left.lost ? 'Lost' : 'Deleted';
}

export function isOlder(a: Member, b: Member): boolean {
  if (a.createdAt !== b.createdAt) return a.createdAt < b.createdAt;
  return a.name === b.name ? a.uid < b.uid : a.name < b.name;
}

export function describe(member: Member): ApplicationPod {
  const { name, uid, createdAt, left } = member;
  return { name, uid, createdAt: new Date(createdAt).toISOString(), state: stateOf(member), exists: !left };
}

function phaseOf(pod: Pod): Phase {
  const { status } = pod;
  const outcome = outcomeOfWork(pod);
  if (outcome) return outcome;
  return status?.phase === 'Unknown' ? 'Running' : (PHASES.find((phase) => phase === status?.phase) ?? 'Pending');
}

function endOf({ status }: Pod): number | undefined {
  const ends = status?.containerStatuses?.map(({ state }) => Date.parse(state?.terminated?.finishedAt ?? '') || 0);
  return Math.max(0, ...(ends ?? [])) || undefined;
}

export function memberOf(pod: Pod, earlier: Member | undefined, grouping: Grouping): Member {
  const { metadata, spec } = pod;
  const serves = (spec?.restartPolicy === 'Always' && spec.nodeName !== undefined) || undefined;
  const terminating = metadata.deletionTimestamp !== undefined || undefined;
  const shown = phaseOf(pod);
  // A deleted server pod's final phase only reflects how it exited on the signal, so keep its earlier phase.
  const phase = serves && terminating && isFinished(shown) ? (earlier?.phase ?? 'Running') : shown;
  return {
    name: metadata.name,
    uid: metadata.uid,
    createdAt: Date.parse(metadata.creationTimestamp ?? '') || 0,
    phase,
    endedAt: isFinished(phase) ? endOf(pod) : undefined,
    queue: queueOf(metadata, grouping),
    role: roleOf(metadata),
    job: jobOf(metadata),
    task: taskOf(metadata),
    serves,
    terminating,
    left: undefined,
    noted: earlier?.noted,
  };
}

const COMPARED = [
  'phase',
  'endedAt',
  'queue',
  'role',
  'job',
  'task',
  'serves',
  'terminating',
  'left',
  'noted',
] as const;

export function isSame(a: Member, b: Member): boolean {
  return COMPARED.every((field) => a[field] === b[field]);
}

/** How a pod ended, according to its tombstone or to the message of the pod that took its name. */
export interface Evidence {
  inferred: boolean;
  phase?: string | undefined;
}

/** A pod is lost when it was neither seen to finish nor seen being deleted. */
export function departed(member: Member, { inferred, phase: last }: Evidence, at: number): Member {
  const deleted = !inferred || member.terminating === true;
  const phase = isFinished(last) && !(member.serves && deleted) ? last : member.phase;
  return { ...member, phase, left: { at, lost: !deleted && !isFinished(phase) } };
}

/** What a change from `before` to `after` would mean in a report. */
export function newsOf(before: Member | undefined, after: Member): News[] {
  const news: News[] = [];
  if (after.left?.lost && !before?.left) news.push('lost');
  else if (!before || (before.left && !after.left)) news.push('found');
  if (isFinished(after.phase) && !isFinished(before?.phase)) news.push('finished');
  return news;
}

const MAX_SHAPES = 10_000;
const shapes = new Map<string, Amounts>();

function quantitiesText(quantities: Record<string, string> | undefined): string {
  let text = ';';
  for (const resource in quantities) text += `${resource}=${quantities[resource] ?? ''},`;
  return text;
}

/** The pod's resource requests. Pods with identical requests share one object, to save memory. */
export function requestsOf({ spec, status }: Pod): Amounts | undefined {
  if (!spec) return undefined;
  // The bus has container statuses with `resources` only while a pod is being resized in place.
  if ([status?.containerStatuses, status?.initContainerStatuses].some((all) => all?.some(({ resources }) => resources)))
    return podRequests(spec, status);
  let shape = quantitiesText(spec.overhead) + quantitiesText(spec.resources?.requests);
  for (const { resources } of spec.containers) shape += quantitiesText(resources?.requests);
  for (const { resources, restartPolicy = 'init' } of spec.initContainers ?? [])
    shape += restartPolicy + quantitiesText(resources?.requests);
  let amounts = shapes.get(shape);
  if (!amounts) {
    if (shapes.size >= MAX_SHAPES) shapes.clear();
    shapes.set(shape, (amounts = podRequests(spec)));
  }
  return amounts;
}
