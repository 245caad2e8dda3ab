// Which incidents to open, update and resolve, given what is stuck. No I/O.
import { incidentsOf, rootOf, stuckFrom, type Incident } from '@podtender/diagnosis';
import { opensAt, type Diagnosed } from './diagnoses.ts';
import { keyOf, type IncidentRecord } from './records.ts';

export interface Changes {
  open: Incident[];
  update: { record: IncidentRecord; incident: IncidentRecord['incident'] }[];
  /** Open incidents whose workloads are healthy again. */
  recovered: IncidentRecord[];
}

const MAX_TEXT = 1000;
const MAX_STEPS = 10;

const subjectOf = ({ kind, name }: { kind: string; name: string }): string => `${kind}/${name}`;

/** Limits the text's size. A step that is too long is dropped, since a truncated command could do something else. */
function shortened<T extends Pick<Incident, 'why' | 'next'>>(incident: T): T {
  const next = incident.next.filter((step) => step.length <= MAX_TEXT).slice(0, MAX_STEPS);
  return { ...incident, why: incident.why.slice(0, MAX_TEXT), next };
}

/** For each workload, what holds it now, or will count as stuck if it lasts. */
function stillHeld(items: Diagnosed[], stuck: Incident[], now: number): Map<string, Pick<Incident, 'why' | 'next'>> {
  const waiting = items.flatMap(({ told, owner }) => {
    const root = rootOf(
      told.findings.filter((each) => stuckFrom(each) >= now && stuckFrom(each) < Infinity),
      now,
    );
    return root ? [[subjectOf(owner), root] as const] : [];
  });
  return new Map<string, Pick<Incident, 'why' | 'next'>>([
    ...waiting,
    ...stuck.map((each) => [subjectOf(each), each] as const),
  ]);
}

/**
 * When a workload's cause changes, the new incident opens at once and the old one stays open, since resolving it would
 * tell the receivers that the workload is healthy.
 */
export function changesFor(items: Diagnosed[], records: IncidentRecord[], openAfter: number, now: number): Changes {
  const known = new Map(records.map((record) => [keyOf(record.incident), record]));
  const reported = new Set(records.map(({ incident }) => subjectOf(incident)));
  // Judge each item as of the time when it was read, not as of now.
  const asRead = items.map((item) => ({
    ...item,
    told: { ...item.told, findings: item.told.findings.filter((each) => stuckFrom(each) < item.readAt) },
  }));
  const stuck = incidentsOf(asRead, now).map(shortened);
  const lasting = new Set(
    items.flatMap((item) =>
      opensAt(item, openAfter).some((time) => time <= item.readAt) ? subjectOf(item.owner) : [],
    ),
  );
  const held = stillHeld(items, stuck, Math.min(now, ...new Set(items.map(({ readAt }) => readAt))));
  const changes: Changes = { open: [], update: [], recovered: [] };
  for (const incident of stuck) {
    const record = known.get(keyOf(incident));
    known.delete(keyOf(incident));
    if (record) changes.update.push({ record, incident });
    else if (lasting.has(subjectOf(incident)) || reported.has(subjectOf(incident))) changes.open.push(incident);
  }
  for (const record of known.values()) {
    const other = held.get(subjectOf(record.incident));
    const why = `The cause has changed, and it is not healthy yet: ${other?.why ?? ''}`;
    if (other) changes.update.push({ record, incident: shortened({ ...record.incident, why, next: other.next }) });
    else changes.recovered.push(record);
  }
  // The wording changes with each restart of a container, which is not worth an update.
  const summary = ({ pods, next, why }: IncidentRecord['incident']): string =>
    `${pods} ${next.join()} ${why.slice(0, 20)}`;
  return {
    ...changes,
    update: changes.update.filter(({ record, incident }) => summary(record.incident) !== summary(incident)),
  };
}
