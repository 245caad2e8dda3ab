// Tells one sink what it has not heard, and forgets the incidents that are over.
import { messageOf } from '@podtender/async';
import { again, type Manager, type Outcome } from '@podtender/runtime';
import type { Settings } from '../config.ts';
import { idOf, keyOf, type IncidentRecord, type Records } from '../records.ts';
import type { News, Sink } from '../sinks.ts';

/** A sink that is down for longer never hears of an incident that has been resolved. */
const KEEP_MS = 3_600_000;

function newsFor({ name, repeats }: Sink, record: IncidentRecord): News[] {
  const heard = record.told[name];
  if (!record.resolvedAt) return repeats || !heard ? ['opened'] : [];
  if (heard === 'resolved') return [];
  return heard || repeats ? ['resolved'] : ['opened', 'resolved'];
}

export class DeliveryReconciler {
  constructor(
    private readonly manager: Manager<Settings>,
    private readonly records: Records,
    private readonly sinks: Sink[],
    /** Why each sink that is down has failed. */
    private readonly failures: Map<string, string>,
  ) {}

  async reconcile(sink: Sink, signal: AbortSignal): Promise<Outcome> {
    await this.#forget();
    const all = await this.records.all();
    const reopened = new Set(all.flatMap(({ incident, resolvedAt }) => (resolvedAt ? [] : keyOf(incident))));
    const due = all.flatMap((record) => newsFor(sink, record).map((news) => ({ record, news })));
    for (let start = 0; start < due.length; start += sink.batchSize) {
      const batch = due.slice(start, start + sink.batchSize);
      // An alert is known by its labels, so an old resolution would end the incident that has come after it.
      const sent = batch.filter(
        ({ record }) => !(sink.repeats && record.resolvedAt && reopened.has(keyOf(record.incident))),
      );
      await this.#send(sink, sent, signal);
      for (const { record, news } of batch.filter((each) => each.record.told[sink.name] !== each.news))
        await this.records.update(idOf(record), (each) => ({ ...each, told: { ...each.told, [sink.name]: news } }));
    }
    // An empty list tries Alertmanager's address before the first incident needs it.
    if (due.length === 0 && sink.repeats) await this.#send(sink, [], signal);
    this.failures.delete(sink.name);
    await this.#forget();
    return again(this.manager.settings.alertInterval);
  }

  async #send(sink: Sink, batch: Parameters<Sink['send']>[0], signal: AbortSignal): Promise<void> {
    await sink.send(batch, signal).catch((error: unknown) => {
      this.failures.set(sink.name, messageOf(error));
      throw error;
    });
  }

  async #forget(): Promise<void> {
    for (const record of await this.records.all()) {
      const untold = this.sinks.filter(({ name }) => record.told[name] !== 'resolved').map(({ name }) => name);
      if (!record.resolvedAt || (untold.length > 0 && Date.now() - record.resolvedAt < KEEP_MS)) continue;
      if (untold.length > 0)
        this.manager.log.warn({ incident: keyOf(record.incident), untold }, 'gave up telling of a resolved incident');
      await this.records.remove(idOf(record));
    }
  }
}
