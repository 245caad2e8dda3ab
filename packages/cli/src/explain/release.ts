// The answer about several objects: one entry for each root cause.
import {
  explainTarget,
  fewAtATime,
  kindOf,
  NotFound,
  ownerOf,
  rootCausesOf,
  type Explanation,
  type Finding,
  type Sources,
  type StuckObjects,
} from '@podtender/diagnosis';
import type { ApiReader } from '@podtender/diagnosis/api-reader';
import { hasNoStatus, presenceOf } from '../selection/presence.ts';
import { absence, keyOf, type Member, type Members } from '../selection/selection.ts';
import { withLogs } from './evidence.ts';
import type { ApiSources } from './installation.ts';
import type { LoggedCause } from './render.ts';

/** The most unhealthy objects to explain in full, since each is read again with its pods and logs. */
const MAX_UNHEALTHY = 200;

async function explainMember(member: Member, all: Members, sources: ApiSources): Promise<Explanation> {
  const { target, ifAbsent } = member;
  const { kube, signal } = sources.reader;
  if (hasNoStatus(target) && ifAbsent !== 'error')
    return (await presenceOf(target, kube, signal)) ?? absence(member, all);
  try {
    return (await explainTarget(target, sources)).explanation;
  } catch (error) {
    if (!(error instanceof NotFound) || ifAbsent === 'error') throw error;
    return absence(member, all);
  }
}

export async function explainMembers(
  all: Members,
  sourcesIn: (namespace: string | undefined) => ApiSources,
): Promise<Explanation[]> {
  return [
    ...all.given,
    ...(await fewAtATime(all.members, (each) => explainMember(each, all, sourcesIn(each.target.namespace)))),
  ];
}

/**
 * The workloads of unhealthy pods, and any other unhealthy object. Beyond the limit, the list's findings are reused.
 */
export async function unhealthyMembers({ items, waiting, suspects }: StuckObjects, sources: Sources): Promise<Members> {
  const members = new Map<string, Member>();
  const given: Explanation[] = [];
  for (const item of [...items, ...waiting]) {
    const metadata = item.kind === 'pod' ? suspects.get(item.uid) : undefined;
    const owner = metadata && (await ownerOf(metadata, sources));
    const { kind: spelling, name } = owner && kindOf(owner.kind) ? owner : item;
    const target = { kind: kindOf(spelling) ?? 'pod', name, namespace: item.namespace || undefined };
    if (members.has(keyOf(target)) || members.size < MAX_UNHEALTHY)
      members.set(keyOf(target), { target, ifAbsent: 'succeeded' });
    else given.push(item);
  }
  return { members: [...members.values()], given };
}

/** The root causes, with logs. Helm's status only follows from the rest, so it is dropped if anything else is stuck. */
export async function causesIn(objects: Explanation[], reader: ApiReader): Promise<LoggedCause[]> {
  const all = rootCausesOf(objects, reader.kube.now());
  const own = all.filter(({ cause }) => !cause.startsWith('helm-'));
  const causes = own.some(({ stuck }) => stuck) ? own : all;
  const findings: Finding[] = causes.flatMap((cause) => [cause, ...cause.symptoms]);
  const logs = new Map((await withLogs(findings, reader)).map(({ log }, index) => [findings[index], log]));
  return causes.map((cause) => ({
    ...cause,
    log: logs.get(cause),
    symptoms: cause.symptoms.map((symptom) => ({ ...symptom, log: logs.get(symptom) })),
  }));
}
