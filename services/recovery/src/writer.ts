import { jitter, sleep, together, Wake } from '@podtender/async';
import { View, type Change } from '@podtender/bus';
import { keyOf, RECOVERY_REPORTS, stateSubject } from '@podtender/contracts';
import { API_VERSION, recovered } from './announcements.ts';
import { Archive } from './archive.ts';
import type { LeaderContext } from './context.ts';
import { Gaps } from './gaps.ts';
import { Heartbeat, type Standing } from './heartbeat.ts';
import { Picture, type Group } from './picture.ts';
import { podSchema, type Pod } from './pod.ts';
import { lastReportsAmong, partName, reportOn, type Gap } from './report.ts';
import { Shelf } from './shelf.ts';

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

/** One run of the leader: reads back the stored picture, compares it with the pods on the bus, and keeps it current. */
export class Writer {
  readonly #began = Date.now();
  readonly #wake = new Wake();
  readonly #gaps = new Gaps();
  readonly #picture: Picture;
  readonly #archive: Archive;
  readonly #reports: Shelf;
  readonly #heartbeat: Heartbeat;
  readonly #pods: View<Pod, string>;
  /** A moment of the pods' feed, and the applications that must be published for the bus to have reached it. */
  #goal: { asOf: number; gap: Gap | undefined; unsettled: Set<Group> } | undefined;
  /** Everything before this time is published. Undefined until there has been a first picture. */
  #asOf: number | undefined;

  constructor(private readonly context: LeaderContext) {
    const { settings, bus, term } = context;
    this.#picture = new Picture({
      ...settings,
      rules: settings.rulesFile ?? [],
      onNews: this.#gaps.hear.bind(this.#gaps),
    });
    this.#archive = new Archive(context, this.#picture);
    this.#reports = new Shelf(bus, term, RECOVERY_REPORTS);
    this.#heartbeat = new Heartbeat(context);
    this.#pods = new View(bus, {
      resource: 'pods',
      schema: podSchema,
      select: ({ metadata }) => metadata.uid,
      onChange: this.#onPod.bind(this),
      onHeartbeat: () => this.#wake.call(),
    });
  }

  /** Throws at any trouble with the bus, after which a new Writer starts from what is stored. */
  async run(onRunning: () => void): Promise<void> {
    const { bus, term } = this.context;
    const earlier = (await this.#heartbeat.load())?.asOf;
    this.#asOf = earlier === undefined ? undefined : Date.parse(earlier);
    this.#gaps.open = { from: this.#asOf ?? this.#began, compared: earlier !== undefined };
    await together(term.signal, [
      (signal) => bus.failOnDisconnect(signal),
      (signal) => this.#heartbeat.run(() => this.#standing(), signal),
      async (signal) => {
        await Promise.all([this.#archive.load(signal), this.#reports.load(() => undefined, signal)]);
        onRunning();
        await together(signal, [(scope) => this.#pods.run(scope), (scope) => this.#keepCurrent(scope)]);
      },
    ]);
  }

  #onPod({ before, after, state, message }: Change<Pod, string>): void {
    const occasion = { sequence: message?.sequence ?? Infinity, at: message?.time() ?? Date.now() };
    // A replay is news from a gap, even if it is over before the loop below has seen the view go stale.
    if (!this.#gaps.open && this.#pods.checkpoints.length === 0) this.#gaps.begin(this.#asOf ?? this.#began);
    if (state) this.#picture.apply(state, occasion);
    if (before !== undefined && before !== after) this.#picture.depart(before, undefined, occasion);
    this.#wake.call();
  }

  /** A watcher that died a moment ago still looks fresh, so the first marker must be newer than this writer. */
  #whyWaiting(): string | undefined {
    return (
      this.#pods.whyStale() ?? (this.#pods.asOf < this.#began ? 'the watcher has not been heard from yet' : undefined)
    );
  }

  #standing(): Standing {
    const waiting = this.#whyWaiting();
    const outstanding = named(this.#goal?.unsettled ?? this.#picture.changed);
    const recovering = (this.#gaps.open ?? this.#goal?.gap) && `publishing applications; ${outstanding}`;
    return {
      reason: waiting === undefined ? recovering : `waiting for pods, since ${waiting}; ${outstanding}`,
      sequence: this.#archive.applications.sequence,
      objects: this.#picture.groups.size,
      asOf: this.#asOf === undefined ? undefined : new Date(this.#asOf).toISOString(),
    };
  }

  async #keepCurrent(signal: AbortSignal): Promise<void> {
    const { auditInterval, keepFinished } = this.context.settings;
    const upkeepInterval = Math.min(auditInterval, keepFinished);
    let upkeepAt = performance.now() + upkeepInterval;
    while (!signal.aborted) {
      await this.#wake.wait(this.#picture.changed.size > 0 ? ROUND_PAUSE_MS : IDLE_CHECK_MS, signal);
      if (this.#whyWaiting() === undefined) await this.#round(signal);
      else this.#pause();
      if (!this.#gaps.open && performance.now() > upkeepAt) {
        this.#picture.expire();
        await this.#archive.tidy(signal);
        upkeepAt = performance.now() + jitter(upkeepInterval);
      }
      await sleep(ROUND_PAUSE_MS, signal);
    }
  }

  /** Nothing is published from a view that is not fresh. */
  #pause(): void {
    if (!this.#gaps.open) this.#heartbeat.soon();
    this.#gaps.begin(this.#asOf ?? this.#began);
    this.#goal = undefined;
  }

  async #round(signal: AbortSignal): Promise<void> {
    const { asOf, checkpoints } = this.#pods;
    if (this.#gaps.open !== this.#goal?.gap) {
      this.#picture.sweep((namespace) => this.#pods.covers(namespace), { sequence: Infinity, at: Date.now() });
    }
    const gap = this.#gaps.settle(checkpoints, this.#asOf ?? this.#began, this.#picture);
    if (!this.#goal || this.#goal.gap !== gap) this.#goal = { asOf, gap, unsettled: new Set(this.#picture.changed) };
    const goal = this.#goal;
    const onPublished = (group: Group): void => void goal.unsettled.delete(group);
    // With no earlier picture, every application would be announced as new.
    await this.#archive.publish({ announce: gap?.compared !== false, onPublished }, signal);
    if (goal.unsettled.size > 0) return;
    if (gap) await this.#report(gap);
    if (gap || goal.asOf !== this.#asOf) this.#heartbeat.soon();
    this.#asOf = goal.asOf;
    this.#goal = undefined;
  }

  async #report(gap: Gap): Promise<void> {
    const { reporter, settings } = this.context;
    const parts = reportOn(gap, [...this.#picture.groups.values()], Date.now());
    // From here on, news belongs to no gap, or to the next.
    this.#gaps.close();
    for (const part of parts) {
      const name = partName(part);
      const object = { apiVersion: API_VERSION, kind: 'RecoveryReport', metadata: { name, uid: name }, ...part };
      await this.#reports.put(stateSubject(RECOVERY_REPORTS, { name }), JSON.stringify({ v: 1, object }));
    }
    if (parts[0]) await reporter.report(recovered(parts[0]));
    const kept = lastReportsAmong(this.#reports.subjects(), settings.keepReports);
    for (const subject of this.#reports.subjects()) if (!kept.includes(subject)) await this.#reports.remove(subject);
  }
}
