// What is added to the answer about one object: the last lines of logs, and what podtender did.
import { withTimeout } from '@podtender/async';
import type { Bus } from '@podtender/bus';
import type { Explanation, Finding } from '@podtender/diagnosis';
import type { ApiReader } from '@podtender/diagnosis/api-reader';
import { loadBus } from '../load-bus.ts';

export interface HistoryEvent {
  time: string;
  severity: string;
  message: string;
  /** How often it occurred. `time` is that of the last occurrence. */
  count: number;
}

export interface Logged {
  log?: string[] | undefined;
}

export interface Answer extends Explanation {
  findings: (Finding & Logged)[];
  /** Oldest first. */
  history: HistoryEvent[];
}

interface EvidenceSources {
  reader: ApiReader;
  bus: Bus | undefined;
  /** Receives a note for anything that cannot be read. */
  notes: string[];
}

const MAX_LOGS = 5;
const MAX_OBJECTS = 10;
const MAX_HISTORY = 12;
const BUS_TIMEOUT_MS = 5000;

/** Adds the last lines of the first few logs. */
export async function withLogs<F extends Finding>(findings: F[], reader: ApiReader): Promise<(F & Logged)[]> {
  const wanted = findings.filter(({ logOf }) => logOf).slice(0, MAX_LOGS);
  const logged = findings.map(async (finding) => ({
    ...finding,
    log: finding.logOf && wanted.includes(finding) ? await reader.log(finding.logOf) : undefined,
  }));
  return Promise.all(logged);
}

async function fromKubernetes(uids: string[], reader: ApiReader): Promise<HistoryEvent[]> {
  const lists = uids.map((uid) => reader.events({ namespace: reader.namespace ?? '', uid }));
  const events = (await Promise.all(lists)).flat().filter(({ byPodtender }) => byPodtender);
  return events.map(({ time, type, message, count }) => ({ time, severity: type, message, count }));
}

/** Reads the history from the bus, which keeps events for a week; Kubernetes keeps them for an hour. */
async function fromBus(uids: string[], { reader, bus, notes }: EvidenceSources): Promise<HistoryEvent[]> {
  if (!bus) return [];
  const { readEvents } = await loadBus();
  try {
    const reading = readEvents(bus, { namespace: reader.namespace }, reader.signal);
    const events = await withTimeout(reading, BUS_TIMEOUT_MS, 'reading the bus');
    return events
      .filter(({ data }) => uids.includes(data.uid ?? ''))
      .map(({ time, data: { severity, message } }) => ({ time, severity, message, count: 1 }));
  } catch {
    notes.push("the bus's events cannot be read, so the history is only Kubernetes' Events");
    return [];
  }
}

function collapsed(entries: HistoryEvent[]): Map<string, HistoryEvent> {
  const byMessage = new Map<string, HistoryEvent>();
  for (const entry of entries.toSorted((a, b) => Date.parse(a.time) - Date.parse(b.time))) {
    byMessage.set(entry.message, { ...entry, count: entry.count + (byMessage.get(entry.message)?.count ?? 0) });
  }
  return byMessage;
}

export async function withEvidence(
  { explanation, podUids }: { explanation: Explanation; podUids: string[] },
  evidenceSources: EvidenceSources,
): Promise<Answer> {
  const involved = explanation.findings.flatMap(({ involves = [] }) => involves);
  const uids = [...new Set([explanation.uid, ...involved, ...podUids])].filter(Boolean).slice(0, MAX_OBJECTS);
  const [events, published, findings] = await Promise.all([
    fromKubernetes(uids, evidenceSources.reader),
    fromBus(uids, evidenceSources),
    withLogs(explanation.findings, evidenceSources.reader),
  ]);
  // The bus's copy of a message wins, since its time is exact to the millisecond.
  const history = [...new Map([...collapsed(events), ...collapsed(published)]).values()]
    .sort((a, b) => Date.parse(a.time) - Date.parse(b.time))
    .slice(-MAX_HISTORY);
  return { ...explanation, findings, history };
}
