// Keeps one namespace's incidents in step with what is stuck there.
import { findStuck, incidentsIn, isNamespaced, KIND_NAMES, type Incident, type Podtender } from '@podtender/diagnosis';
import { ApiReader } from '@podtender/diagnosis/api-reader';
import { again, done, type Manager, type Outcome } from '@podtender/runtime';
import type { Settings } from '../config.ts';
import { idOf, keyOf, type IncidentRecord, type Records } from '../records.ts';

/** The key under which nodes, volumes and namespaces are looked at. */
export const CLUSTER = '';
/** The bus lacks a pod's conditions, so now and then every pod is read from the API server. */
export const FULL_SCAN_MS = 600_000;
const MAX_TEXT = 1000;

interface Scan {
  listedAt: number;
  /** The pods that were stuck or waiting, which the bus may not suspect. */
  pods: string[];
  /** Since when each incident has been seen without a record, and each record without its incident. */
  pending: Map<string, number>;
}

export class IncidentReconciler {
  readonly #scans = new Map<string, Scan>();
  readonly #podtender: Podtender;

  constructor(
    private readonly manager: Manager<Settings>,
    private readonly records: Records,
    private readonly onChange: () => void,
  ) {
    const unknown = (): Promise<undefined> => Promise.resolve(undefined);
    this.#podtender = {
      policy: manager.settings.policy,
      dryRun: false,
      installed: true,
      whyIdle: unknown,
      leaseOf: unknown,
    };
  }

  async reconcile(scope: string, signal: AbortSignal): Promise<Outcome> {
    const { kube, settings } = this.manager;
    const [earlier, now] = [this.#scans.get(scope), Date.now()];
    const reader = new ApiReader(kube, scope || undefined, signal);
    const sources = { reader, podtender: this.#podtender, now, quotesOutput: false };
    const stuck = await findStuck(sources, {
      kinds: KIND_NAMES.filter((kind) => isNamespaced(kind) === (scope !== CLUSTER)),
    });
    const found = await incidentsIn(stuck, sources);
    // What could not be read is not cured.
    if (reader.failure) throw new Error(reader.failure);
    const pending = await this.#record(scope, found, earlier?.pending, now);
    const pods = stuck.waiting.map(({ name }) => name);
    this.#scans.set(scope, { listedAt: now, pods, pending });
    for (const [key, { listedAt, pending }] of this.#scans)
      if (now - listedAt > FULL_SCAN_MS && pending.size === 0) this.#scans.delete(key);
    return found.length + pending.size + pods.length > 0 ? again(settings.scanInterval) : done;
  }

  /** Opens and resolves what has lasted, and gives what has not lasted yet. */
  async #record(
    scope: string,
    found: Incident[],
    earlier: Scan['pending'] | undefined,
    now: number,
  ): Promise<Scan['pending']> {
    const { settings, log } = this.manager;
    const all = await this.records.all();
    const open = new Map(
      all.filter((each) => each.scope === scope && !each.resolvedAt).map((each) => [keyOf(each.incident), each]),
    );
    const pending: Scan['pending'] = new Map();
    const hasLasted = (key: string, ms: number): boolean => {
      const since = earlier?.get(key) ?? now;
      if (now - since < ms) pending.set(key, since);
      return now - since >= ms;
    };
    let room = settings.maxIncidents - all.length;
    for (const incident of found.map(shortened)) {
      const key = keyOf(incident);
      const known = open.get(key);
      open.delete(key);
      if (known) await this.#refresh(known, incident);
      else if (!hasLasted(`opens ${key}`, settings.openAfter)) continue;
      else if (room-- > 0) await this.#open({ incident, scope, openedAt: now, told: {} });
      else log.warn({ incident: key }, `there are ${settings.maxIncidents} incidents already; raise --max-incidents`);
    }
    for (const [key, record] of open) {
      if (!hasLasted(`ends ${key}`, settings.resolveAfter)) continue;
      await this.records.update(idOf(record), (each) => ({ ...each, resolvedAt: now }));
      log.info({ incident: key }, 'resolved');
      this.onChange();
    }
    return pending;
  }

  async #open(record: IncidentRecord): Promise<void> {
    await this.records.add(record);
    this.manager.log.warn({ incident: keyOf(record.incident) }, record.incident.why);
    this.onChange();
  }

  /** The wording changes with each restart of a container, which is no news. */
  async #refresh(record: IncidentRecord, incident: Incident): Promise<void> {
    const { pods, next } = record.incident;
    if (pods !== incident.pods || next.join() !== incident.next.join())
      await this.records.update(idOf(record), (each) => ({ ...each, incident }));
  }
}

/** A command is kept whole, or it could do something else. */
function shortened(incident: Incident): Incident {
  return {
    ...incident,
    why: incident.why.slice(0, MAX_TEXT),
    next: incident.next.filter((step) => step.length <= MAX_TEXT).slice(0, 10),
  };
}
