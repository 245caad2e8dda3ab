import type { RecoveryReport } from '@podtender/contracts';
import type { Group } from './application-index.ts';
import { isOlder, NEWS } from './member.ts';

export interface Gap {
  /** Also identifies the gap, so that a recovery which is repeated after a crash writes the same report. */
  from: number;
  compared: boolean;
}

type Entry = RecoveryReport['applications'][number];

/** Limits that keep a part under half of a NATS message, even with the longest pod names. */
const PODS_PER_ENTRY = 200;
const NAMES_PER_PART = 1000;
/** An entry's namespace and id count as this many pod names towards NAMES_PER_PART. */
const ENTRY_WEIGHT = 7;

function entriesOf({ namespace, id, pods }: Group, gap: Gap): Entry[] {
  const noted = [];
  for (const { member } of pods) if (member.noted?.gap === gap.from) noted.push(member);
  const entries: Entry[] = [];
  for (const [index, { name, noted: note }] of noted.sort((a, b) => (isOlder(a, b) ? -1 : 1)).entries()) {
    const entry = (entries[Math.floor(index / PODS_PER_ENTRY)] ??= {
      namespace,
      id,
      lost: [],
      found: [],
      finished: [],
    });
    for (const news of note?.news ?? []) entry[news].push(name);
  }
  return entries;
}

/** The report on a gap, split into parts that each fit a message. There is always at least one part. */
export function reportOn(gap: Gap, groups: Group[], to: number): RecoveryReport[] {
  const order = ({ namespace, id }: Entry): string => `${namespace} ${id}`;
  const entries = groups
    .flatMap((group) => entriesOf(group, gap))
    .sort((a, b) => Number(order(a) > order(b)) - Number(order(a) < order(b)));
  const totals = { applications: groups.length, lost: 0, found: 0, finished: 0 };
  const parts: Entry[][] = [[]];
  let weight = 0;
  for (const entry of entries) {
    for (const news of NEWS) totals[news] += entry[news].length;
    const own = NEWS.reduce((sum, news) => sum + entry[news].length, ENTRY_WEIGHT);
    weight += own;
    if (weight > NAMES_PER_PART) [parts[parts.length], weight] = [[], own];
    parts.at(-1)?.push(entry);
  }
  const from = new Date(gap.from).toISOString();
  const head = {
    id: from.replace(/\D/g, ''),
    from,
    to: new Date(to).toISOString(),
    gapSeconds: Math.round((to - gap.from) / 100) / 10,
  };
  return parts.map((applications, index) => ({
    ...head,
    compared: gap.compared,
    totals,
    part: index + 1,
    parts: parts.length,
    applications,
  }));
}

/** Names sort as the parts should be read. */
export function partName({ id, part }: Pick<RecoveryReport, 'id' | 'part'>): string {
  return `${id}-${String(part).padStart(5, '0')}`;
}

/** The subjects of the last `count` reports' parts, in order. */
export function lastReportsAmong(subjects: string[], count: number): string[] {
  const reportOf = (subject: string): string => subject.slice(0, subject.lastIndexOf('-'));
  const sorted = subjects.toSorted();
  const wanted = new Set([...new Set(sorted.map(reportOf))].slice(-count));
  return sorted.filter((subject) => wanted.has(reportOf(subject)));
}
