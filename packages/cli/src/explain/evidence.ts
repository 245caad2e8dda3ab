// What is added to the answer about one object: the last lines of logs, and what podtender did.
import { withTimeout } from '@podtender/async';
import { readEvents, type Bus } from '@podtender/bus';
import { UNSEEN, type Explanation, type Finding } from '@podtender/diagnosis';
import type { ApiReader } from '@podtender/diagnosis/api-reader';
import { pathOf, PODS, unless } from '@podtender/kube';

export interface Deed {
  time: string;
  severity: string;
  message: string;
  /** How often it was said. The time is that of the last. */
  count: number;
}

export interface Answer extends Explanation {
  findings: (Explanation['findings'][number] & { log?: string[] | undefined })[];
  /** Oldest first. */
  history: Deed[];
}

interface Witnesses {
  reader: ApiReader;
  bus: Bus | undefined;
  /** Gets a line for what cannot be read. */
  notes: string[];
}

const LOG_LINES = 10;
const MAX_LINE = 300;
const MAX_LOG_BYTES = 1_000_000;
const MAX_LOGS = 5;
const MAX_OBJECTS = 10;
const MAX_DEEDS = 12;
const BUS_TIMEOUT_MS = 5000;

async function lastLines({ logOf }: Finding, reader: ApiReader): Promise<string[] | undefined> {
  if (!logOf) return undefined;
  const path = `${pathOf(PODS, logOf.namespace, logOf.pod)}/log`;
  const { container, previous = false } = logOf;
  const query = { container, previous: String(previous), tailLines: LOG_LINES, limitBytes: MAX_LOG_BYTES };
  // 400: the container has not run, or its log is gone.
  const text = await reader.attempt('logs', () =>
    unless(reader.kube.send({ path, query, signal: reader.signal }), 400, 404),
  );
  // The kubelet says in the log's place that it has lost a container's log.
  if (text === UNSEEN || !text?.trim() || text.startsWith('unable to retrieve container logs')) return undefined;
  const lines = text.trimEnd().split(/\r?\n/).slice(-LOG_LINES);
  return lines.map((line) => (line.length > MAX_LINE ? `${line.slice(0, MAX_LINE)}…` : line));
}

async function fromKubernetes(uids: string[], reader: ApiReader): Promise<Deed[]> {
  const lists = uids.map((uid) => reader.events({ namespace: reader.namespace ?? '', uid }));
  const events = (await Promise.all(lists)).flat().filter(({ byPodtender }) => byPodtender);
  return events.map(({ time, type, message, count }) => ({ time, severity: type, message, count }));
}

/** Kubernetes forgets Events after an hour, and the bus after a week. */
async function fromBus(uids: string[], { reader, bus, notes }: Witnesses): Promise<Deed[]> {
  if (!bus) return [];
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

function collapsed(deeds: Deed[]): Map<string, Deed> {
  const byMessage = new Map<string, Deed>();
  for (const deed of deeds.toSorted((a, b) => Date.parse(a.time) - Date.parse(b.time))) {
    byMessage.set(deed.message, { ...deed, count: deed.count + (byMessage.get(deed.message)?.count ?? 0) });
  }
  return byMessage;
}

export async function withEvidence(
  { explanation, podUids }: { explanation: Explanation; podUids: string[] },
  witnesses: Witnesses,
): Promise<Answer> {
  const involved = explanation.findings.flatMap(({ involves = [] }) => involves);
  const uids = [...new Set([explanation.uid, ...involved, ...podUids])].slice(0, MAX_OBJECTS);
  const [events, published, ...logs] = await Promise.all([
    fromKubernetes(uids, witnesses.reader),
    fromBus(uids, witnesses),
    ...explanation.findings.slice(0, MAX_LOGS).map((finding) => lastLines(finding, witnesses.reader)),
  ]);
  // The bus has the same words, with times to the millisecond.
  const history = [...new Map([...collapsed(events), ...collapsed(published)]).values()]
    .sort((a, b) => Date.parse(a.time) - Date.parse(b.time))
    .slice(-MAX_DEEDS);
  const findings = explanation.findings.map((finding, index) => ({ ...finding, log: logs[index] }));
  return { ...explanation, findings, history };
}
