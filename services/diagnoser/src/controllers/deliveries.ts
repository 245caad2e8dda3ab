// Delivers pending notifications to one sink, and removes the incidents that are over. No sink waits for another.
import { messageOf } from '@podtender/async';
import { again, type Manager, type Outcome } from '@podtender/runtime';
import type { Settings } from '../config.ts';
import { idOf, keyOf, type IncidentRecord, type Records } from '../records.ts';
import type { SinkHealth } from '../sink-health.ts';
import { Rejected, type Delivery, type News, type Sink } from '../sinks.ts';

/** How long a resolved incident is kept for a sink that is down. */
const KEEP_MS = 3_600_000;

function newsFor({ name, repeats }: Sink, record: IncidentRecord): News[] {
  const heard = record.told[name];
  if (!record.resolvedAt) return heard ? [] : ['opened'];
  if (heard === 'resolved') return [];
  return heard || repeats ? ['resolved'] : ['opened', 'resolved'];
}

export class DeliveryReconciler {
  /** When every open incident was last resent to each sink whose alerts expire. */
  readonly #repeatedAt = new Map<string, number>();

  constructor(
    private readonly manager: Manager<Settings>,
    private readonly records: Records,
    private readonly sinks: Sink[],
    private readonly health: SinkHealth,
  ) {}

  async reconcile(sink: Sink, signal: AbortSignal): Promise<Outcome> {
    const { alertInterval } = this.manager.settings;
    const all = await this.records.all();
    const reopened = new Set(all.flatMap(({ incident, resolvedAt }) => (resolvedAt ? [] : keyOf(incident))));
    const due = all.flatMap((record) => newsFor(sink, record).map((news) => ({ record, news })));
    for (const batch of batchesOf(due, sink)) {
      // Alertmanager identifies an alert by its labels, so an old resolution would end a newer incident with the same ones.
      const isOutdated = ({ record }: Delivery): boolean =>
        sink.repeats && Boolean(record.resolvedAt) && reopened.has(keyOf(record.incident));
      await this.#send(
        sink,
        batch.filter((each) => !isOutdated(each)),
        signal,
      );
      for (const { record, news } of batch)
        await this.records.update(idOf(record), (each) => ({ ...each, told: { ...each.told, [sink.name]: news } }));
    }
    const repeatAt = (this.#repeatedAt.get(sink.name) ?? 0) + alertInterval;
    if (sink.repeats && Date.now() >= repeatAt) await this.#repeat(sink, signal);
    this.health.succeeded(sink.name);
    return again(repeatAt > Date.now() ? repeatAt - Date.now() : alertInterval);
  }

  async #repeat(sink: Sink, signal: AbortSignal): Promise<void> {
    const open = (await this.records.all()).flatMap((record): Delivery[] =>
      record.resolvedAt ? [] : [{ record, news: 'opened' }],
    );
    // Send even an empty list, to test Alertmanager's address before the first incident needs it.
    for (const batch of open.length > 0 ? batchesOf(open, sink) : [[]]) await this.#send(sink, batch, signal);
    this.#repeatedAt.set(sink.name, Date.now());
  }

  /** Drops events that the sink rejects for their content, since resending them would only hold up the rest. */
  async #send(sink: Sink, batch: Delivery[], signal: AbortSignal): Promise<void> {
    try {
      await sink.send(batch, signal);
    } catch (error) {
      const [first, second] = batch;
      if (!(error instanceof Rejected) || !first) {
        this.health.failed(sink.name, messageOf(error));
        throw error;
      }
      if (second) for (const each of batch) await this.#send(sink, [each], signal);
      else this.health.rejected(sink.name, `${first.news} ${keyOf(first.record.incident)}`, messageOf(error));
    }
  }

  /** Removes the resolved incidents that every sink has received, and bounds the backlog of a sink that is down. */
  async forget(): Promise<void> {
    const resolved = (await this.records.all()).filter(({ resolvedAt }) => resolvedAt);
    const undeliveredOf = ({ told }: IncidentRecord): string[] =>
      this.sinks.flatMap(({ name }) => (told[name] === 'resolved' ? [] : name));
    let excess =
      resolved.filter((record) => undeliveredOf(record).length > 0).length - this.manager.settings.maxIncidents;
    for (const record of resolved) {
      const undelivered = undeliveredOf(record);
      // Only for a sink that is down, so that a healthy one never loses an event to the bound.
      const isOverBound = excess > 0 && undelivered.every((name) => this.health.isDown(name));
      if (undelivered.length > 0 && !isOverBound && Date.now() - (record.resolvedAt ?? 0) < KEEP_MS) continue;
      if (undelivered.length > 0) excess--;
      for (const name of undelivered) this.health.dropped(name, keyOf(record.incident));
      await this.records.remove(idOf(record));
    }
  }
}

function batchesOf(all: Delivery[], { batchSize }: Sink): Delivery[][] {
  return Array.from({ length: Math.ceil(all.length / batchSize) }, (_, index) =>
    all.slice(index * batchSize, (index + 1) * batchSize),
  );
}
