import { jitter, sleep, Wake } from '@podtender/async';
import { decode, StateStore, View, type Change } from '@podtender/bus';
import {
  APPLICATIONS,
  checkpointSchema,
  keyOf,
  RECOVERY_REPORTS,
  stateSubject,
  syncSubject,
} from '@podtender/contracts';
import { CheckpointWriter, type Manager, type Term } from '@podtender/runtime';
import { ApplicationIndex, type Group } from './application-index.ts';
import type { Settings } from './config.ts';
import { API_VERSION, recovered } from './events.ts';
import { Gaps } from './gaps.ts';
import { podSchema, type Pod } from './pod.ts';
import { lastReportsAmong, partName, reportOn, type Gap } from './report.ts';
import { ApplicationStore } from './store/application-store.ts';
import { ResourceWriter } from './store/resource-writer.ts';

const NAMES = { kind: 'Application', singular: 'application', shortNames: ['app', 'apps'], namespaced: true };
/** Changes that come close together are published together. */
const ROUND_PAUSE_MS = 50;
const IDLE_CHECK_MS = 500;
const MAX_NAMED = 10;

function named(groups: ReadonlySet<Group>): string {
  const names: string[] = [];
  for (const { namespace, id } of groups) if (names.push(keyOf({ namespace, name: id })) === MAX_NAMED) break;
  const more = groups.size > names.length ? ` and ${groups.size - names.length} more` : '';
  return groups.size > 0 ? `outstanding: ${names.join(', ')}${more}` : 'no application is outstanding';
}

/** One run of the leader: reads back the stored state, compares it with the pods on the bus, and keeps it current. */
export class Writer {
  readonly #began = Date.now();
  readonly #wake = new Wake();
  readonly #gaps = new Gaps();
  readonly #index: ApplicationIndex;
  readonly #store: ApplicationStore;
  readonly #reports: ResourceWriter;
  readonly #pods: View<Pod, string>;
  /** The point in the pods' feed that is being published, and the applications still to publish to reach it. */
  #goal: { asOf: number; gap: Gap | undefined; unsettled: Set<Group> } | undefined;
  /** Everything before this time is published. Undefined until there has been a first full state. */
  #asOf: number | undefined;
  #checkpoints: CheckpointWriter | undefined;

  constructor(
    private readonly manager: Manager<Settings>,
    private readonly term: Term,
  ) {
    const { settings, bus } = manager;
    this.#index = new ApplicationIndex({
      ...settings,
      rules: settings.rulesFile ?? [],
      onNews: this.#gaps.hear.bind(this.#gaps),
    });
    this.#store = new ApplicationStore(manager, term.guard, this.#index);
    this.#reports = new ResourceWriter(bus, term.guard, RECOVERY_REPORTS);
    this.#pods = new View(bus, {
      resource: 'pods',
      schema: podSchema,
      select: ({ metadata }) => metadata.uid,
      onChange: this.#onPod.bind(this),
      onHeartbeat: () => this.#wake.call(),
    });
  }

  /** Any trouble with the bus fails the term's work, after which a new Writer starts from what is stored. */
  async start(): Promise<void> {
    const { manager, term } = this;
    const store = new StateStore(manager.bus);
    const stored = await store.get(syncSubject(APPLICATIONS));
    const earlier = stored && decode(manager.bus, stored, checkpointSchema)?.asOf;
    this.#asOf = earlier === undefined ? undefined : Date.parse(earlier);
    this.#gaps.open = { from: this.#asOf ?? this.#began, compared: earlier !== undefined };
    const put = store.put.bind(store);
    const checkpoints = new CheckpointWriter({
      resource: APPLICATIONS,
      writer: manager,
      sequence: stored?.sequence ?? 0,
      put,
    });
    this.#checkpoints = checkpoints;
    checkpoints.soon();
    term.run((signal) => manager.bus.failOnDisconnect(signal));
    term.run((signal) => checkpoints.beat(() => this.#saveCheckpoint(checkpoints), signal));
    await Promise.all([this.#store.load(term.signal), this.#reports.load(() => undefined, term.signal)]);
    term.run((signal) => this.#pods.run(signal));
    term.run((signal) => this.#keepCurrent(signal));
  }

  #onPod({ before, after, state, message, unknown }: Change<Pod, string>): void {
    const position = { sequence: message?.sequence ?? Infinity, at: message?.time() ?? Date.now() };
    // Changes in a replay belong to a gap, even if it ends before the main loop notices that the view was stale.
    if (!this.#gaps.open && this.#pods.checkpoints.length === 0) this.#gaps.begin(this.#asOf ?? this.#began);
    if (state) this.#index.apply(state, position);
    if (before !== undefined && unknown !== undefined) this.#index.doubt(before);
    else if (before !== undefined && before !== after) this.#index.depart(before, undefined, position);
    this.#wake.call();
  }

  /** Why publishing must wait. A watcher that just died still looks fresh, so this needs a heartbeat since our start. */
  #whyWaiting(): string | undefined {
    return (
      this.#pods.whyStale() ?? (this.#pods.asOf < this.#began ? 'the watcher has not been heard from yet' : undefined)
    );
  }

  #saveCheckpoint(checkpoints: CheckpointWriter): Promise<void> {
    const waiting = this.#whyWaiting();
    const outstanding = named(this.#goal?.unsettled ?? this.#index.changed);
    const recovering = (this.#gaps.open ?? this.#goal?.gap) && `publishing applications; ${outstanding}`;
    const reason = waiting === undefined ? recovering : `waiting for pods, since ${waiting}; ${outstanding}`;
    this.term.guard.assertActive();
    return checkpoints.write({
      phase: reason === undefined ? 'watching' : 'recovering',
      reason,
      // A new epoch makes readers replay, since a new leader cannot be sure of the old one's messages.
      epoch: this.#began,
      sequence: this.#store.applications.index.sequence,
      objects: this.#index.groups.size,
      asOf: this.#asOf === undefined ? undefined : new Date(this.#asOf).toISOString(),
      names: NAMES,
    });
  }

  async #keepCurrent(signal: AbortSignal): Promise<void> {
    const { auditInterval, keepFinished } = this.manager.settings;
    const tidyInterval = Math.min(auditInterval, keepFinished);
    let tidyAt = performance.now() + tidyInterval;
    while (!signal.aborted) {
      await this.#wake.wait(this.#index.changed.size > 0 ? ROUND_PAUSE_MS : IDLE_CHECK_MS, signal);
      if (this.#whyWaiting() === undefined) await this.#round(signal);
      else this.#pause();
      if (!this.#gaps.open && performance.now() > tidyAt) {
        this.#index.expire();
        await this.#store.tidy(signal);
        tidyAt = performance.now() + jitter(tidyInterval);
      }
      await sleep(ROUND_PAUSE_MS, signal);
    }
  }

  /** Nothing is published from a view that is not fresh. */
  #pause(): void {
    if (!this.#gaps.open) this.#checkpoints?.soon();
    this.#gaps.begin(this.#asOf ?? this.#began);
    this.#goal = undefined;
  }

  async #round(signal: AbortSignal): Promise<void> {
    const { asOf, checkpoints } = this.#pods;
    if (this.#gaps.open !== this.#goal?.gap) {
      this.#index.dropMissing(this.#pods, { sequence: Infinity, at: Date.now() });
    }
    const gap = this.#gaps.settle(checkpoints, this.#asOf ?? this.#began, this.#index);
    if (!this.#goal || this.#goal.gap !== gap) this.#goal = { asOf, gap, unsettled: new Set(this.#index.changed) };
    const goal = this.#goal;
    const onPublished = (group: Group): void => void goal.unsettled.delete(group);
    // With nothing stored to compare with, every application would be announced as new.
    await this.#store.publish({ announce: gap?.compared !== false, onPublished }, signal);
    if (goal.unsettled.size > 0) return;
    if (gap) await this.#report(gap);
    if (gap || goal.asOf !== this.#asOf) this.#checkpoints?.soon();
    this.#asOf = goal.asOf;
    this.#goal = undefined;
  }

  async #report(gap: Gap): Promise<void> {
    const { events, settings } = this.manager;
    const parts = reportOn(gap, [...this.#index.groups.values()], Date.now());
    // Changes from here on belong to no gap, or to the next one.
    this.#gaps.close();
    for (const part of parts) {
      const name = partName(part);
      const object = { apiVersion: API_VERSION, kind: 'RecoveryReport', metadata: { name, uid: name }, ...part };
      await this.#reports.put(stateSubject(RECOVERY_REPORTS, { name }), JSON.stringify({ v: 1, object }));
    }
    if (parts[0]) await events.record(recovered(parts[0]));
    const subjects = [...this.#reports.index.entries.keys()];
    const kept = lastReportsAmong(subjects, settings.keepReports);
    for (const subject of subjects) if (!kept.includes(subject)) await this.#reports.remove(subject);
  }
}
