// Where incidents are sent.
import { messageOf, withDeadline } from '@podtender/async';
import { fetchWithProxy } from '@podtender/async/fetch';
import { cloudEventOf, publishEvent, type Occurrence } from '@podtender/bus';
import type { IncidentEventData } from '@podtender/contracts';
import type { Manager } from '@podtender/runtime';
import type { Settings } from './config.ts';
import { proxyEnvironmentFor } from './proxy.ts';
import { idOf, type IncidentRecord } from './records.ts';

export type News = 'opened' | 'resolved';

export interface Delivery {
  record: IncidentRecord;
  news: News;
}

/** The sink works, and will not take this content. */
export class Rejected extends Error {}

export interface Sink {
  /** Logged and stored instead of the sink's URL, which may hold a token. */
  name: string;
  /** Its alerts expire unless they are resent, and it accepts a resolution without the opening. */
  repeats: boolean;
  batchSize: number;
  send(batch: Delivery[], signal: AbortSignal): Promise<void>;
}

const TIMEOUT_MS = 10_000;
/**
 * Statuses that reject one event's content. Any other may be about the address or the login, and affect every event.
 */
const ABOUT_CONTENT = [400, 409, 413, 422];
/** Long enough for a new diagnoser to take over before Alertmanager expires the alert. */
const ALERT_LIFE_MS = 900_000;

async function post(address: string, contentType: string, body: unknown, signal: AbortSignal): Promise<void> {
  const url = new URL(address);
  const login = url.username && `${decodeURIComponent(url.username)}:${decodeURIComponent(url.password)}`;
  url.username = url.password = '';
  const headers = {
    'content-type': contentType,
    ...(login && { authorization: `Basic ${Buffer.from(login).toString('base64')}` }),
  };
  const env = await proxyEnvironmentFor(url, process.env);
  // Not AbortSignal.any with AbortSignal.timeout: Node.js 20 garbage-collects that timer.
  const status = await withDeadline(signal, TIMEOUT_MS, async (deadline) => {
    const options = { method: 'POST', headers, body: JSON.stringify(body), signal: deadline, env };
    const response = await fetchWithProxy(url, { ...options, redirect: 'manual' });
    await response.body?.cancel();
    return response.status;
  }).catch((error: unknown) => {
    throw new Error(`${messageOf(error)}; check that address`);
  });
  if (ABOUT_CONTENT.includes(status)) throw new Rejected(`${url.origin} answered ${status}`);
  if (status >= 300) throw new Error(`${url.origin} answered ${status}; check that address, its path and its login`);
}

function summaryOf({ kind, name, namespace, pods }: IncidentRecord['incident']): string {
  return `${kind}/${name}${namespace && ` in ${namespace}`} is stuck${pods > 1 ? `, with ${pods} pods` : ''}`;
}

function occurrenceOf(record: IncidentRecord, news: News): Occurrence {
  const { namespace, name, uid, kind, cause, concerns, why, next, pods } = record.incident;
  const since = record.incident.since ?? new Date(record.openedAt).toISOString();
  const own: IncidentEventData = { incident: idOf(record), kind, cause, concerns, why, next, pods, since };
  const told =
    news === 'opened'
      ? { severity: 'Warning', message: `${summaryOf(record.incident)}: ${why}` }
      : { severity: 'Normal', message: `${kind}/${name} is no longer held by ${cause}` };
  const time = new Date((news === 'resolved' && record.resolvedAt) || record.openedAt);
  const data = { namespace: namespace || undefined, name, uid, ...told, ...own };
  return { id: `${idOf(record)}-${news}`, service: 'diagnoser', topic: 'incident', what: news, time, data };
}

function alertOf({ incident, openedAt, resolvedAt }: IncidentRecord, { alertLabels, alertInterval }: Settings): object {
  const { namespace, kind, name, cause, why, next, example } = incident;
  const given = alertLabels.map(
    (label) => [label.slice(0, label.indexOf('=')), label.slice(label.indexOf('=') + 1)] as const,
  );
  return {
    labels: {
      alertname: 'PodtenderStuck',
      severity: 'warning',
      ...Object.fromEntries(given),
      ...(namespace && { namespace }),
      kind,
      name,
      cause,
    },
    annotations: {
      summary: summaryOf(incident),
      description: why,
      next: next.join('\n'),
      explain: `podtender explain ${namespace && `-n ${namespace} `}${example}`,
    },
    startsAt: new Date(openedAt),
    endsAt: new Date(resolvedAt ?? Date.now() + Math.max(ALERT_LIFE_MS, 4 * alertInterval)),
  };
}

function alertmanager(address: string, index: number, settings: Settings): Sink {
  const url = new URL(address);
  url.pathname = url.pathname.replace(/(\/api\/v2\/alerts)?\/*$/, '/api/v2/alerts');
  return {
    name: index === 0 ? 'alertmanager' : `alertmanager-${index + 1}`,
    repeats: true,
    batchSize: 64,
    send: (batch, signal) =>
      post(
        url.href,
        'application/json',
        batch.map(({ record }) => alertOf(record, settings)),
        signal,
      ),
  };
}

function ofEvents(name: string, send: (occurrence: Occurrence, signal: AbortSignal) => Promise<void>): Sink {
  return {
    name,
    repeats: false,
    batchSize: 1,
    async send(batch, signal) {
      for (const { record, news } of batch) await send(occurrenceOf(record, news), signal);
    },
  };
}

export function sinksOf({ bus, settings }: Manager<Settings>): Sink[] {
  const { alertmanagerUrl = [], webhookUrl } = settings;
  return [
    ofEvents('bus', (occurrence) => publishEvent(bus, occurrence)),
    ...alertmanagerUrl.map((address, index) => alertmanager(address, index, settings)),
    ...(webhookUrl
      ? [
          ofEvents('webhook', (occurrence, signal) =>
            post(webhookUrl, 'application/cloudevents+json', cloudEventOf(occurrence), signal),
          ),
        ]
      : []),
  ];
}
