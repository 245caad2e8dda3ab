// `spec.after`: what must be done before a migration's first try.
import { objectMetaSchema } from '@podtender/contracts';
import { discoverKind, isApiError, JOBS, pathOf } from '@podtender/kube';
import * as z from 'zod';
import { listMigrators } from '../api/client.ts';
import type { Progress } from '../api/conditions.ts';
import { MIGRATOR_TYPE, selectorOf, type Migrator, type Prerequisite } from '../api/migrator.ts';
import { NO_WAIT } from '../api/names.ts';
import { runsBeforeDeploy } from '../admission/start.ts';
import type { Unmet } from '../context.ts';
import { jobSchema } from '../job/run.ts';
import { getWorkload, type Reading } from '../releases/read.ts';
import { isRolledOut, kindOf, WORKLOAD_TYPES, type WorkloadKind } from '../releases/workloads.ts';

type Verdict = Omit<Unmet, 'name'> | undefined;

/** Computes another Migrator's progress from its workloads, since its conditions may describe the previous deploy. */
export type ProgressOfMigrator = (name: string) => Promise<Progress | undefined>;

const MISSING = { why: 'it does not exist; apply it, or take it out of spec.after' };
const MAX_QUOTED = 100;

const nameOf = ({ kind, name }: Prerequisite): string => `${kind.toLowerCase()}/${name}`;

function isMigrator({ kind, apiVersion = MIGRATOR_TYPE.apiVersion }: Prerequisite): boolean {
  return kind.toLowerCase() === 'migrator' && apiVersion === MIGRATOR_TYPE.apiVersion;
}

function workloadKindOf({ kind, apiVersion }: Prerequisite): WorkloadKind | undefined {
  const [known, type] =
    Object.entries(WORKLOAD_TYPES).find(([each]) => each.toLowerCase() === kind.toLowerCase()) ?? [];
  return known && type ? kindOf({ kind: known, apiVersion: apiVersion ?? type.apiVersion }) : undefined;
}

async function judgeMigrator(name: string, progressOf: ProgressOfMigrator): Promise<Verdict> {
  const progress = await progressOf(name);
  if (!progress) return MISSING;
  if (/^(MigrationsSucceeded|MigrationsUpToDate|ReplacingPods)$/.test(progress.reason)) return undefined;
  if (progress.reason === 'Unknown') return { why: 'it selects no pod or workload yet' };
  return progress.stalled
    ? { why: `it is stalled, with ${progress.reason}`, stalled: true }
    : { why: `it has not migrated ${progress.release ?? 'its release'} yet` };
}

async function judgeJob({ kube, namespace, signal }: Reading, name: string): Promise<Verdict> {
  const job = await kube.get(pathOf(JOBS, namespace, name), jobSchema, signal);
  if (!job || job.metadata.deletionTimestamp) return MISSING;
  const has = (wanted: string): boolean =>
    job.status?.conditions?.some(({ type, status }) => type === wanted && status === 'True') ?? false;
  if (has('Failed')) return { why: 'it has failed; run it again', stalled: true };
  return has('Complete') ? undefined : { why: 'it has not completed' };
}

async function judgeWorkload(reading: Reading, kind: WorkloadKind, name: string): Promise<Verdict> {
  const workload = await getWorkload(reading, kind, name);
  if (!workload) return MISSING;
  return isRolledOut(workload) ? undefined : { why: 'it has not rolled out, or is not available' };
}

const generation = z.coerce.number().optional().catch(undefined);
const conditionedSchema = z.object({
  metadata: objectMetaSchema.extend({ generation }),
  status: z
    .object({
      observedGeneration: generation,
      conditions: z.array(z.object({ type: z.string(), status: z.string(), observedGeneration: generation })).catch([]),
    })
    .catch({ conditions: [] }),
});

async function judgeCondition(
  { kube, namespace, signal }: Reading,
  { kind, name, condition = 'Ready' }: Prerequisite,
  apiVersion: string,
): Promise<Verdict> {
  const type = await discoverKind(kube, apiVersion, kind, signal);
  if (!type) return { why: `the cluster has no kind ${kind} in ${apiVersion}` };
  if (!type.namespaced) return { why: `a ${type.kind} belongs to no namespace, and so cannot be named`, stalled: true };
  const object = await kube.get(pathOf(type, namespace, name), conditionedSchema, signal);
  if (!object) return MISSING;
  const found = object.status.conditions.find((each) => each.type.toLowerCase() === condition.toLowerCase());
  if (!found) return { why: `it has no condition ${condition}` };
  if (found.status !== 'True') return { why: `its condition ${found.type} is ${found.status.slice(0, MAX_QUOTED)}` };
  const observed = found.observedGeneration ?? object.status.observedGeneration ?? Infinity;
  return observed < (object.metadata.generation ?? 0)
    ? { why: 'its status is from before its last change' }
    : undefined;
}

async function judge(reading: Reading, wanted: Prerequisite, progressOf: ProgressOfMigrator): Promise<Verdict> {
  const kind = workloadKindOf(wanted);
  const ownType = isMigrator(wanted) ? MIGRATOR_TYPE : kind && WORKLOAD_TYPES[kind];
  const { name, condition, apiVersion = ownType?.apiVersion } = wanted;
  if (!apiVersion) return { why: 'spec.after must give its apiVersion', stalled: true };
  try {
    if (condition !== undefined || !ownType) return await judgeCondition(reading, wanted, apiVersion);
    if (!kind) return await judgeMigrator(name, progressOf);
    if (kind === 'CronJob' || kind === 'ReplicaSet')
      return { why: `a ${kind} is never done; name a Job or a Deployment`, stalled: true };
    return await (kind === 'Job' ? judgeJob(reading, name) : judgeWorkload(reading, kind, name));
  } catch (error) {
    if (!isApiError(error, 403)) throw error;
    return { why: 'the migration-runner may not read it; give its ServiceAccount a Role with `get`', stalled: true };
  }
}

/** The Migrator that a prerequisite names, or the Migrators that hold the pods of the workload that it names. */
async function migratorsBehind(reading: Reading, wanted: Prerequisite, all: Migrator[]): Promise<Migrator[]> {
  if (isMigrator(wanted)) return all.filter(({ metadata }) => metadata.name === wanted.name);
  const kind = workloadKindOf(wanted);
  const workload = kind && kind !== 'CronJob' ? await getWorkload(reading, kind, wanted.name) : undefined;
  if (!workload || workload.template.metadata.annotations?.[NO_WAIT] === 'true') return [];
  const selecting = all.filter((migrator) => selectorOf(migrator)(workload.template.metadata.labels));
  return runsBeforeDeploy(workload.metadata.annotations, selecting) ? [] : selecting;
}

/** The names along a chain of prerequisites that leads back to the Migrator. */
async function findCycle(reading: Reading, start: Migrator): Promise<string[] | undefined> {
  const all = await listMigrators(reading.kube, [reading.namespace], reading.signal);
  const visited = new Set([start.metadata.name]);
  const search = async ({ metadata, spec }: Migrator): Promise<string[] | undefined> => {
    for (const wanted of spec?.after ?? [])
      for (const next of await migratorsBehind(reading, wanted, all)) {
        const { name } = next.metadata;
        const way = [`migrator/${metadata.name}`, ...(isMigrator(wanted) ? [] : [nameOf(wanted)])];
        if (name === start.metadata.name) return [...way, `migrator/${name}`];
        if (visited.has(name)) continue;
        visited.add(name);
        const rest = await search(next);
        if (rest) return [...way, ...rest];
      }
    return undefined;
  };
  return search(start);
}

export async function readUnmet(
  reading: Reading,
  migrator: Migrator,
  progressOf: ProgressOfMigrator,
): Promise<Unmet[]> {
  const cycle = await findCycle(reading, migrator);
  if (cycle) {
    const why = `they wait for each other, in the cycle ${cycle.join(' -> ')}; take one of them out of spec.after`;
    return [{ name: cycle[1] ?? '', why, stalled: true }];
  }
  const found = (migrator.spec?.after ?? []).map(async (wanted) => {
    const verdict = await judge(reading, wanted, progressOf);
    return verdict ? [{ name: nameOf(wanted), ...verdict }] : [];
  });
  return (await Promise.all(found)).flat();
}

export function waitingFor(unmet: Unmet[], release: string): Progress {
  const list = unmet.map(({ name, why }) => `${name} (${why})`).join(', and for ');
  const stalled = unmet.some((each) => each.stalled);
  return {
    reason: 'WaitingForPrerequisite',
    release,
    message: `The migration of ${release} waits for ${list}`,
    stalled,
  };
}
