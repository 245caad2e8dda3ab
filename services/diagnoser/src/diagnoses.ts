// The diagnoses of one namespace's suspects, and when each group should next be read from the API server. No I/O.
import { hash } from 'node:crypto';
import { backoffMs } from '@podtender/async';
import { kindOf, stuckFrom, type Kind, type Owned } from '@podtender/diagnosis';
import type { Settings } from './config.ts';
import type { Groups, TrackedSuspect } from './suspect-index.ts';

type Timing = Pick<Settings, 'openAfter' | 'scanInterval'>;

export interface Diagnosed extends Owned {
  /** When its current state began, and when it was read, in milliseconds since 1970. */
  since: number;
  readAt: number;
}

interface Diagnosis {
  /** A hash of the group's suspects at the time of the read. */
  signature: string;
  items: Diagnosed[];
  readAt: number;
  /** When to read the group again even if nothing changes on the bus. */
  dueAt: number;
  /** How often it has been read again with no change on the bus. */
  rereads: number;
  /** What could not be read. */
  gaps: string[];
}

/** What is to be read of one group. */
export interface Reading {
  group: string;
  signature: string;
  /** Each stands for the pods in `alike`, itself included. */
  objects: { kind: Kind; name: string; since: number | undefined; alike: string[] }[];
}

/** The group of what was found by a list of everything, or is known only from an incident's record. */
export const UNGROUPED = '*';
/** The most pods that are read from a set that looks the same on the bus. */
const MAX_EXAMPLES = 10;
/** The longest pause between two reads of what the bus does not show. */
const MAX_REREAD_MS = 600_000;

function current(members: Iterable<TrackedSuspect> | undefined, now: number): TrackedSuspect[] {
  return [...(members ?? [])].filter(({ from, until }) => from <= now && now < until);
}

const likenessOf = ({ kind, state, detail, settlesAt }: TrackedSuspect, now: number): string =>
  `${kind} ${state} ${detail} ${now >= settlesAt}`;

function signatureOf(suspects: TrackedSuspect[], now: number): string {
  const lines = suspects.map((each) => `${each.name} ${likenessOf(each, now)}`);
  return lines.length === 0 ? '' : hash('sha1', lines.sort().join('\n'), 'base64');
}

function examplesOf(suspects: TrackedSuspect[], now: number): Reading['objects'] {
  const alike = new Map<string, TrackedSuspect[]>();
  for (const suspect of suspects.toSorted((a, b) => a.since - b.since)) {
    const key = suspect.kind === 'pod' ? likenessOf(suspect, now) : suspect.kind;
    alike
      .set(key, alike.get(key) ?? [])
      .get(key)
      ?.push(suspect);
  }
  return [...alike.values()].flatMap((all) =>
    all.slice(0, MAX_EXAMPLES).map(({ kind, name, since, from }, index) => ({
      kind,
      name,
      since: Math.max(since, from),
      alike: all.filter((_, place) => place % MAX_EXAMPLES === index).map((each) => each.name),
    })),
  );
}

/** When a finding of the item may open an incident. */
export function opensAt({ told, since }: Diagnosed, openAfter: number): number[] {
  return told.findings.map((finding) => Math.max(since, stuckFrom(finding)) + openAfter);
}

export class Diagnoses {
  readonly #byGroup = new Map<string, Diagnosis>();

  constructor(
    private readonly timing: Timing,
    /** Whether the scope's objects can change with no sign on the bus, as a node's drain does. */
    private readonly isOpaque: boolean,
  ) {}

  get items(): Diagnosed[] {
    return [...this.#byGroup.values()].flatMap(({ items }) => items);
  }

  get gaps(): string[] {
    return [...new Set([...this.#byGroup.values()].flatMap(({ gaps }) => gaps))];
  }

  get isEmpty(): boolean {
    return this.#byGroup.size === 0;
  }

  has(group: string): boolean {
    return this.#byGroup.has(group);
  }

  /** The group that has gone longest without a read. */
  get stalest(): { readAt: number; expire: () => void } | undefined {
    const all = [...this.#byGroup.values()].filter(({ items }) => items.length > 0);
    const found = all.reduce<Diagnosis | undefined>((a, b) => (a && a.readAt <= b.readAt ? a : b), undefined);
    return found && { readAt: found.readAt, expire: () => void (found.dueAt = 0) };
  }

  /** Schedules a reread of groups whose cause involves one of these uids, or a missing object of one of these kinds. */
  touch(touched: string[]): void {
    const missing = touched.includes('pvc') ? 'claim-missing' : touched.includes('migrator') && 'migrator-missing';
    const depends = ({ told, owner }: Diagnosed): boolean =>
      (owner.kind === 'cronjob' && touched.includes(owner.uid)) ||
      told.findings.some(
        ({ cause, involves = [] }) => cause === missing || involves.some((uid) => touched.includes(uid)),
      );
    for (const diagnosis of this.#byGroup.values())
      if (diagnosis.items.some(depends))
        diagnosis.dueAt = Math.min(diagnosis.dueAt, diagnosis.readAt + this.timing.scanInterval);
  }

  /** When each group is next to be read, soonest first. Forgets groups that were healthy and are no longer suspect. */
  schedule(groups: Groups, now: number): { group: string; at: number }[] {
    const times = [...new Set([...groups.keys(), ...this.#byGroup.keys()])].map((group) => ({
      group,
      at: this.#readAt(group, [...(groups.get(group)?.values() ?? [])], now),
    }));
    return times.sort((a, b) => a.at - b.at || 0);
  }

  #readAt(group: string, members: TrackedSuspect[], now: number): number {
    const { openAfter, scanInterval } = this.timing;
    const known = this.#byGroup.get(group);
    const suspects = current(members, now);
    const lastedAt = (each: TrackedSuspect): number => Math.max(each.since, each.from) + openAfter;
    const first = Math.min(
      ...members.map((each) => (lastedAt(each) < each.until && now < each.until ? lastedAt(each) : Infinity)),
    );
    if (known && suspects.length + known.items.length + known.gaps.length === 0) this.#byGroup.delete(group);
    if (!known || !this.#byGroup.has(group)) return first;
    if (signatureOf(suspects, now) === known.signature) {
      const changes = members.flatMap(({ from, until, settlesAt }) => [from, until, settlesAt]);
      return Math.min(known.dueAt, ...changes.filter((time) => time > now));
    }
    // Reread a stuck group soon. Any other cannot get an incident until it has been suspect for `openAfter`.
    const isStuck = known.items.some(({ told }) => told.stuck);
    return Math.min(known.dueAt, Math.max(known.readAt + scanInterval, isStuck ? 0 : first));
  }

  /** What to read for a group: its suspects, and its earlier items, which only the API server can show to be healthy. */
  readingOf(group: string, groups: Groups, now: number): Reading {
    const suspects = current(groups.get(group)?.values(), now);
    const objects = examplesOf(suspects, now);
    const earlier = (this.#byGroup.get(group)?.items ?? []).flatMap(({ told: { kind: spelling, name } }) => {
      const kind = kindOf(spelling);
      const isSuspect = suspects.some((each) => each.kind === kind && each.name === name);
      return kind && !isSuspect ? { kind, name, since: undefined, alike: [name] } : [];
    });
    return { group, signature: signatureOf(suspects, now), objects: [...objects, ...earlier] };
  }

  /** `found` may have the items of other groups too. Where something could not be read, what was known is kept. */
  record({ group, signature, objects }: Reading, found: Map<string, Owned>, gaps: string[], now: number): void {
    const { openAfter, scanInterval } = this.timing;
    const known = this.#byGroup.get(group);
    const earlier = new Map(known?.items.map((item) => [item.told.uid, item]));
    const fresh = objects.flatMap(({ kind, name, since, alike }): Diagnosed[] => {
      const item = found.get(`${kind}/${name}`);
      if (!item) return [];
      const findings = item.told.findings.map((each) =>
        kind === 'pod' && !each.pods ? { ...each, pods: alike } : each,
      );
      return [
        {
          ...item,
          told: { ...item.told, findings },
          since: since ?? earlier.get(item.told.uid)?.since ?? now,
          readAt: now,
        },
      ];
    });
    const kept =
      gaps.length > 0
        ? [...earlier.values()].filter(
            ({ told }) =>
              told.stuck && !fresh.some((each) => each.told.uid === told.uid && each.told.cause === told.cause),
          )
        : [];
    const rereads = known?.signature === signature ? known.rereads + 1 : 0;
    const isUnseen =
      this.isOpaque ||
      gaps.length > 0 ||
      objects.some(({ kind, name, since }) => since === undefined && found.has(`${kind}/${name}`));
    const rereadAt = isUnseen
      ? now + backoffMs({ firstMs: scanInterval, maxMs: MAX_REREAD_MS }, rereads + 1)
      : Infinity;
    // Read again once `openAfter` has passed: a suspect with no finding yet may have an Event by then.
    const lasted = objects.map(({ since = 0 }) => since + openAfter);
    const times = [...lasted, ...fresh.flatMap((item) => opensAt(item, openAfter))].filter((time) => time > now);
    const dueAt = times.reduce((a, b) => Math.min(a, b), rereadAt);
    this.#byGroup.set(group, { signature, items: [...fresh, ...kept], readAt: now, dueAt, rereads, gaps });
  }

  /** Records the result of listing the whole scope, which replaces every group's diagnosis. */
  recordAll(found: Map<string, Owned>, gaps: string[], now: number): void {
    const items = this.items;
    const since = new Map(items.map(({ told, since: time }) => [told.uid, time]));
    const objects = [...found.values()].flatMap(({ told: { kind: spelling, name, uid } }) => {
      const kind = kindOf(spelling);
      return kind ? { kind, name, since: since.get(uid) ?? now, alike: [name] } : [];
    });
    this.#byGroup.clear();
    this.#byGroup.set(UNGROUPED, { signature: '', items, readAt: now, dueAt: Infinity, rereads: 0, gaps });
    this.record({ group: UNGROUPED, signature: '', objects }, found, gaps, now);
  }

  forget(group: string): void {
    this.#byGroup.delete(group);
  }
}
