// An application as a function of its pods, in whatever order they are given.
import type { Application, ApplicationState } from '@podtender/contracts';
import { formatQuantity, type Amounts } from '@podtender/kube';
import { isFinished, isOlder, stateOf, type Member } from './member.ts';

export interface Counted {
  member: Member;
  requests: Amounts | undefined;
}

function oldest(members: Member[]): Member | undefined {
  return members.reduce<Member | undefined>(
    (found, member) => (found && isOlder(found, member) ? found : member),
    undefined,
  );
}

function latest(members: Member[], timeOf: (member: Member) => number): number {
  return members.reduce((time, member) => Math.max(time, timeOf(member)), 0);
}

const endOf = ({ endedAt, createdAt }: Member): number => endedAt ?? createdAt;

/** For an application with no pod pending or running. */
function outcomeOf(members: Member[]): ApplicationState {
  // A pod that had left before the newest was made has been replaced, or is from an earlier run.
  const newestAt = latest(members, ({ createdAt }) => createdAt);
  const current = members.filter(({ left, createdAt }) => !left || left.at >= newestAt || createdAt === newestAt);
  const lastSuccess = new Map<string | undefined, number>();
  for (const member of current.filter(({ phase }) => phase === 'Succeeded'))
    for (const work of [member.job, member.task])
      lastSuccess.set(work, Math.max(lastSuccess.get(work) ?? 0, endOf(member)));
  // A framework that gives up starts no more tries, so a success of the same task at or after a failure means that a
  // retry worked.
  const retried = (member: Member): boolean => {
    const work = member.task ?? member.job;
    return work !== undefined && (lastSuccess.get(work) ?? -1) >= endOf(member);
  };
  const open = current.filter((member) => member.phase !== 'Succeeded' && !retried(member));
  if (open.some(({ phase }) => phase === 'Failed')) return 'Failed';
  return open.length === 0 && lastSuccess.size > 0 ? 'Succeeded' : 'Gone';
}

function stateOfApplication(members: Member[], counts: Application['pods']): ApplicationState {
  const drivers = members.filter(({ role }) => role === 'driver');
  const driver = drivers.reduce<Member | undefined>(
    (found, each) => (found && isOlder(each, found) ? found : each),
    undefined,
  );
  if (driver && (!driver.left || isFinished(driver.phase))) return driver.phase;
  if (counts.running > 0) return 'Running';
  if (counts.pending > 0) return 'Pending';
  return driver ? 'Gone' : outcomeOf(members);
}

function sumOfRequests(pods: Counted[]): Record<string, string> {
  const times = new Map<Amounts, number>();
  for (const { member, requests } of pods) {
    if (requests && !member.left && !isFinished(member.phase)) times.set(requests, (times.get(requests) ?? 0) + 1);
  }
  const sums = new Map<string, bigint>();
  for (const [requests, count] of times) {
    for (const [resource, amount] of requests) sums.set(resource, (sums.get(resource) ?? 0n) + amount * BigInt(count));
  }
  return Object.fromEntries(
    [...sums.keys()].sort().map((resource) => [resource, formatQuantity(resource, sums.get(resource) ?? 0n)]),
  );
}

const COUNTED_AS = {
  Pending: 'pending',
  Running: 'running',
  Succeeded: 'succeeded',
  Failed: 'failed',
  Lost: 'lost',
} as const;

export function summarize(namespace: string, id: string, pods: Counted[]): Application {
  const members = pods.map(({ member }) => member);
  const counts = { pending: 0, running: 0, succeeded: 0, failed: 0, lost: 0 };
  for (const member of members) {
    const state = stateOf(member);
    if (state !== 'Deleted') counts[COUNTED_AS[state]]++;
  }
  const real = members.filter(({ role }) => role !== 'placeholder');
  // Pods that exist come first, so that the answer is the same after the bus has lost its history.
  const originator = oldest(real.filter(({ left }) => !left)) ?? oldest(real);
  const first = originator ?? oldest(members);
  return {
    namespace,
    id,
    queue: first?.queue ?? '',
    createdAt: new Date(first?.createdAt ?? 0).toISOString().replace('.000Z', 'Z'),
    originator: originator?.name ?? '',
    state: stateOfApplication(real, counts),
    pods: counts,
    requests: sumOfRequests(pods),
  };
}
