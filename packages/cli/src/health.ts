import { messageOf } from '@podtender/async';
import { askEveryReplica, backlogOf, readCheckpoints, type Backlog, type Bus } from '@podtender/bus';
import { feedName, isUnused, whyStale, type Checkpoint, type ReplicaStatus } from '@podtender/contracts';
import { SERVICE_NAMES } from '@podtender/manifests';

export interface ObservedService {
  name: string;
  replicas: ReplicaStatus[];
  backlog: Backlog | undefined;
}

export interface ServiceHealth extends ObservedService {
  /** Keys and changes that wait for a replica. */
  workWaiting: number;
}

export interface Health {
  healthy: boolean;
  problems: string[];
  services: ServiceHealth[];
  feeds: (Checkpoint & { fresh: boolean })[];
}

function problemsOf({ name, replicas }: ObservedService): string[] {
  if (replicas.length === 0) return [`${name} is not running`];
  return replicas.flatMap(({ replica, waitingFor, troubles = [] }) => [
    ...waitingFor.map((wait) => `${name} (${replica}) is waiting for ${wait}`),
    ...troubles.map((trouble) => `${name} (${replica}): ${trouble}`),
  ]);
}

function oversizeOf({ resource, oversize = [] }: Checkpoint): string[] {
  const remedy = "make it smaller, or raise NATS's max_payload";
  return oversize.map((key) => `${key} of ${resource} is too large for the bus, so no view knows it; ${remedy}`);
}

/** A service is expected to run if the watcher names it or, when the watcher names none, if it has queued work. */
export function judgeHealth(observed: ObservedService[], checkpoints: Checkpoint[], now: number): Health {
  const answered = observed.flatMap(({ replicas }) => replicas);
  const named = answered.flatMap(({ expects = [], expectsOnNodes = [] }) => [...expects, ...expectsOnNodes]);
  const reportedByOthers: ReplicaStatus[] = answered.flatMap(({ speaksFor }) => speaksFor ?? []);
  const services = observed
    .map((each) => ({
      ...each,
      replicas: [...each.replicas, ...reportedByOthers.filter(({ service }) => service === each.name)],
    }))
    .filter(
      ({ name, replicas, backlog }) =>
        name === 'watcher' || replicas.length > 0 || (named.length > 0 ? named.includes(name) : backlog),
    )
    .map((service) => ({
      ...service,
      workWaiting: service.replicas.reduce(
        (sum, { work }) => sum + (work?.waiting ?? 0),
        service.backlog?.undelivered ?? 0,
      ),
    }));
  const problems = [
    ...services.flatMap(problemsOf),
    ...(checkpoints.length === 0 ? ['no feed has been published'] : []),
    ...checkpoints.flatMap((checkpoint) => (isUnused(checkpoint, now) ? [] : (whyStale(checkpoint, now) ?? []))),
    ...checkpoints.flatMap(oversizeOf),
  ];
  const feeds = checkpoints.map((checkpoint) => ({ ...checkpoint, fresh: whyStale(checkpoint, now) === undefined }));
  return { healthy: problems.length === 0, problems, services, feeds };
}

const ANSWER_WINDOW_MS = 750;

export async function readHealth(bus: Bus, signal: AbortSignal): Promise<Health> {
  const troubles = new Set<string>();
  const note = (error: unknown): undefined => void troubles.add(`cannot read the stream: ${messageOf(error)}`);
  const [observed, stored] = await Promise.all([
    Promise.all(
      SERVICE_NAMES.map(async (name) => ({
        name,
        replicas: await askEveryReplica(bus, name, ANSWER_WINDOW_MS),
        backlog: await backlogOf(bus, name).catch(note),
      })),
    ),
    readCheckpoints(bus, signal).catch(note),
  ]);
  const checkpoints = (stored ?? [])
    .map(({ checkpoint }) => checkpoint)
    .sort((a, b) => feedName(a).localeCompare(feedName(b)));
  const health = judgeHealth(observed, checkpoints, Date.now());
  return { ...health, healthy: health.healthy && troubles.size === 0, problems: [...troubles, ...health.problems] };
}
