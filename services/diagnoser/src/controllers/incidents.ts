// Keeps one namespace's incidents in step with what is stuck there.
import {
  findStuck,
  isNamespaced,
  KIND_NAMES,
  kindOf,
  withOwners,
  type Owned,
  type Podtender,
  type Search,
} from '@podtender/diagnosis';
import { ApiReader } from '@podtender/diagnosis/api-reader';
import { again, done, type Manager, type Outcome } from '@podtender/runtime';
import { changesFor } from '../changes.ts';
import type { Settings } from '../config.ts';
import { Diagnoses, UNGROUPED, type Reading } from '../diagnoses.ts';
import { idOf, keyOf, type IncidentRecord, type Records } from '../records.ts';
import type { SuspectIndex } from '../suspect-index.ts';

/** The scope for cluster-scoped kinds: nodes, volumes and namespaces. */
export const CLUSTER = '';
/** Scan intervals between reads of the API server while the bus is down, and for changes that the bus does not show. */
export const SLOW = 4;
/** How many groups one reconcile reads. It bounds memory, and how long another incident waits behind a flood. */
const BATCH = 50;
/** Up to this many objects, reading Events per object is cheaper than listing the namespace's. */
const FEW = 10;
/** Groups that pods may wait for. The incident then belongs to those pods' workload, so they must be read too. */
const AWAITED = /^(pvc|migrator|job|cronjob)\//;
const MAX_TIMER_MS = 3_600_000;

interface ScopeState {
  diagnoses: Diagnoses;
  /** Groups that must be read before anything is resolved, since an open incident may not have been diagnosed yet. */
  unread: Set<string> | undefined;
  /** Since when the workload of each open incident has been healthy. */
  recoveredAt: Map<string, number>;
  listedAt: number;
}

export class IncidentReconciler {
  readonly #scopes = new Map<string, ScopeState>();
  readonly #podtender: Podtender;

  constructor(
    private readonly manager: Manager<Settings>,
    private readonly suspects: SuspectIndex,
    private readonly records: Records,
    private readonly onChange: () => void,
  ) {
    const unknown = (): Promise<undefined> => Promise.resolve(undefined);
    const { policy } = manager.settings;
    this.#podtender = { policy, dryRun: false, installed: true, whyIdle: unknown, leaseOf: unknown };
  }

  /** The reads that were refused or failed while diagnosing stuck objects. */
  get gaps(): string[] {
    return [...new Set([...this.#scopes.values()].flatMap(({ diagnoses }) => diagnoses.gaps))];
  }

  touch(scope: string, touched: string[]): void {
    if (touched.length > 0) this.#scopes.get(scope)?.diagnoses.touch(touched);
  }

  /**
   * Marks the oldest diagnosis for rereading and returns its scope: a cause such as a quota can change unseen by the bus.
   */
  expireStalest(): string | undefined {
    const all = [...this.#scopes].flatMap(([scope, { diagnoses }]) =>
      diagnoses.stalest ? { scope, ...diagnoses.stalest } : [],
    );
    const [stalest] = all.sort((a, b) => a.readAt - b.readAt);
    stalest?.expire();
    return stalest?.scope;
  }

  async reconcile(scope: string, signal: AbortSignal): Promise<Outcome> {
    const { settings } = this.manager;
    const state = this.#scopes.get(scope) ?? {
      ...{ diagnoses: new Diagnoses(settings, scope === CLUSTER), unread: undefined },
      ...{ recoveredAt: new Map<string, number>(), listedAt: 0 },
    };
    this.#scopes.set(scope, state);
    const open = (await this.records.all()).filter((each) => each.scope === scope && !each.resolvedAt);
    const readAt = await (this.suspects.whyStale()
      ? this.#readAll(scope, state, signal)
      : this.#readDue(scope, state, open, signal));
    const dueAt = Math.min(readAt, await this.#apply(scope, state, open));
    if (dueAt < Infinity) return again(Math.min(Math.max(0, dueAt - Date.now()), MAX_TIMER_MS));
    if (state.diagnoses.isEmpty && open.length === 0) this.#scopes.delete(scope);
    return done;
  }

  async #find(
    scope: string,
    only: Search['only'],
    signal: AbortSignal,
  ): Promise<{ found: Map<string, Owned>; gaps: string[] }> {
    const reader = new ApiReader(this.manager.kube, scope || undefined, signal, {
      isNarrow: only && only.length <= FEW,
    });
    const sources = { reader, podtender: this.#podtender, now: Date.now(), quotesOutput: false };
    const kinds = KIND_NAMES.filter((kind) => isNamespaced(kind) === (scope !== CLUSTER));
    const owned = await reader.attempt('pods', async () =>
      withOwners(await findStuck(sources, { kinds, only }), sources),
    );
    // An incident is not resolved while its objects cannot be read.
    if (reader.failure) throw new Error(reader.failure);
    const found = new Map(
      (Array.isArray(owned) ? owned : []).map((each) => [`${each.told.kind}/${each.told.name}`, each]),
    );
    return { found, gaps: [...reader.gaps] };
  }

  /** Lists the whole scope without the bus, so that a NATS outage hides nothing. Returns when to read again. */
  async #readAll(scope: string, state: ScopeState, signal: AbortSignal): Promise<number> {
    const [now, pauseMs] = [Date.now(), SLOW * this.manager.settings.scanInterval];
    if (now - state.listedAt >= pauseMs / 2) {
      const { found, gaps } = await this.#find(scope, undefined, signal);
      state.diagnoses.recordAll(found, gaps, now);
      [state.listedAt, state.unread] = [now, undefined];
    }
    return state.diagnoses.items.length > 0 ? state.listedAt + pauseMs : Infinity;
  }

  /** Reads the groups that have been suspect for long enough, or have changed. Returns when the next group is due. */
  async #readDue(scope: string, state: ScopeState, open: IncidentRecord[], signal: AbortSignal): Promise<number> {
    const { diagnoses } = state;
    const [groups, now] = [this.suspects.groupsIn(scope), Date.now()];
    const isFirst = state.unread === undefined;
    const unread = (state.unread ??= new Set(open.length > 0 ? groups.keys() : []));
    if (isFirst) diagnoses.forget(UNGROUPED);
    const due = diagnoses.schedule(groups, now).flatMap(({ group, at }) => (at <= now ? group : []));
    if (due.some((group) => AWAITED.test(group) && !diagnoses.has(group)))
      for (const group of groups.keys()) if (!diagnoses.has(group) && !AWAITED.test(group)) unread.add(group);
    const batch = [...new Set([...unread, ...due])].slice(0, BATCH);
    const readings = batch.map((group) => diagnoses.readingOf(group, groups, now));
    if (isFirst && open.length > 0) readings.push(this.#unsuspected(scope, open));
    await this.#read(scope, diagnoses, readings, signal).catch((error: unknown) => {
      if (isFirst) state.unread = undefined;
      throw error;
    });
    for (const group of batch) unread.delete(group);
    return unread.size > 0 ? 0 : (diagnoses.schedule(this.suspects.groupsIn(scope), Date.now())[0]?.at ?? Infinity);
  }

  async #read(scope: string, diagnoses: Diagnoses, readings: Reading[], signal: AbortSignal): Promise<void> {
    const [only, now] = [readings.flatMap(({ objects }) => objects), Date.now()];
    const { found, gaps } =
      only.length > 0 ? await this.#find(scope, only, signal) : { found: new Map<string, Owned>(), gaps: [] };
    for (const reading of readings) diagnoses.record(reading, found, gaps, now);
  }

  /** The objects of open incidents that look healthy on the bus. The API server decides whether they are. */
  #unsuspected(scope: string, open: IncidentRecord[]): Reading {
    const suspected = new Set([...this.suspects.groupsIn(scope).values()].flatMap((members) => [...members.keys()]));
    const objects = open.flatMap(({ incident: { example } }) => {
      const [spelling = '', name = ''] = example.split('/');
      const kind = kindOf(spelling);
      return kind && !suspected.has(example) ? { kind, name, since: undefined, alike: [name] } : [];
    });
    return { group: UNGROUPED, signature: '', objects };
  }

  /** Opens, updates and resolves incidents. Gives when the next resolution is due. */
  async #apply(scope: string, state: ScopeState, open: IncidentRecord[]): Promise<number> {
    const { settings, log } = this.manager;
    const { diagnoses, unread } = state;
    // Until every group has been read, a claim could get the incident that belongs to its pod's workload.
    if (unread?.size) return Infinity;
    const now = Date.now();
    const { open: found, update, recovered } = changesFor(diagnoses.items, open, settings.openAfter, now);
    const hasWaited = await this.#open(scope, found);
    for (const { record, incident } of update)
      await this.records.update(idOf(record), (each) => ({ ...each, incident }));
    const unsure = new Set(diagnoses.gaps.length > 0 ? recovered : []);
    state.recoveredAt = new Map(
      recovered.flatMap((each) =>
        unsure.has(each) ? [] : [[idOf(each), state.recoveredAt.get(idOf(each)) ?? now] as const],
      ),
    );
    for (const record of recovered.filter(
      (each) => now - (state.recoveredAt.get(idOf(each)) ?? Infinity) >= settings.resolveAfter,
    )) {
      await this.records.update(idOf(record), (each) => ({ ...each, resolvedAt: now }));
      state.recoveredAt.delete(idOf(record));
      log.info({ incident: keyOf(record.incident) }, 'resolved');
      this.onChange();
    }
    const first = [...state.recoveredAt.values()].reduce((a, b) => Math.min(a, b), Infinity);
    return Math.min(first + settings.resolveAfter, hasWaited ? now + settings.scanInterval : Infinity);
  }

  /** Opens incidents up to `maxIncidents`. True if some did not fit. */
  async #open(scope: string, incidents: IncidentRecord['incident'][]): Promise<boolean> {
    const { settings, log } = this.manager;
    const room = Math.max(0, settings.maxIncidents - this.records.known.filter(({ resolvedAt }) => !resolvedAt).length);
    for (const incident of incidents.slice(0, room)) {
      await this.records.add({ incident, scope, openedAt: Date.now(), told: {} });
      log.warn({ incident: keyOf(incident) }, incident.why);
      this.onChange();
    }
    const [waiting] = incidents.slice(room);
    if (waiting)
      log.warn(
        { incident: keyOf(waiting) },
        `there are ${settings.maxIncidents} open incidents already; raise --max-incidents`,
      );
    return waiting !== undefined;
  }
}
