// The Blob service calls that a node makes, without the SDK, which would cost memory on each node and time on each
// request. Nothing here retries, because the caller must know of every attempt.
import * as http from 'node:http';
import * as https from 'node:https';
import { formatDuration, messageOf, RetryLater } from '@podtender/async';
import { proxyFromEnvironment } from '@podtender/async/proxy';
import { HttpsProxyAgent } from 'https-proxy-agent';
import { retryAfterMsOf, type Metadata } from '@podtender/disks/blob';

export const PAGE_BYTES = 512;

const API_VERSION = '2021-12-02';
const MAX_PAUSE_MS = 60_000;
const META_PREFIX = 'x-ms-meta-';
/** Keeps an idle connection open between two renewals of the lease, unless the server announces a shorter limit. */
const AGENT_OPTIONS = { keepAlive: true, timeout: 60_000 };
const AGENTS = { http: new http.Agent(AGENT_OPTIONS), https: new https.Agent(AGENT_OPTIONS) };
/** Azure allows a transfer ten minutes for each MiB. This caps any transfer, even one that is still making progress. */
const MAX_TRANSFER_MS = 600_000;
/** The 409 codes that a retry cannot fix. Any other, such as `BlobModifiedWhileReading`, may be transient. */
const PERMANENT_CONFLICT = /^Lease|^InvalidBlobType|^BlobArchived|Immutable|^ContainerBeingDeleted|Tier/;

function agentFor(uri: string): http.Agent {
  const proxy = proxyFromEnvironment(uri, process.env);
  if (proxy !== undefined) return new HttpsProxyAgent(proxy, AGENT_OPTIONS);
  return uri.startsWith('https:') ? AGENTS.https : AGENTS.http;
}

/** A failed call. `status` is 0 if no complete response arrived. The message never contains the SAS. */
export class CallFailed extends RetryLater {
  constructor(
    message: string,
    readonly status = 0,
    readonly code = '',
    retryAfterMs = 0,
  ) {
    super(message, retryAfterMs);
  }

  /** The service may yet apply the call. */
  get outcomeUnknown(): boolean {
    return this.status === 0 || this.status === 408 || (this.status >= 500 && this.status !== 503);
  }

  get transient(): boolean {
    if (this.status === 409) return !PERMANENT_CONFLICT.test(this.code);
    return this.outcomeUnknown || this.status === 503 || this.status === 429;
  }
}

export interface BlobProperties {
  blobBytes: number;
  type: string;
  etag: string;
  sequenceNumber: number;
  copyStatus: string | undefined;
  metadata: Metadata;
  /** Absent unless one was set. */
  tier: string | undefined;
  /** Blob versioning is on, so Azure keeps a version for each change of the metadata. */
  versioned: boolean;
}

export interface BlobAccess {
  uri: string;
  sasToken: string;
  leaseId: string;
  /** How long a call may make no progress. */
  timeoutMs: number;
  /** Called for each chunk of a read as it arrives. */
  onReceived?(bytes: number): void;
}

interface Call {
  method: 'GET' | 'HEAD' | 'PUT';
  query?: string;
  headers: http.OutgoingHttpHeaders;
  body?: Buffer[];
  onData?(chunk: Buffer): void;
}

export const lengthOf = (buffers: Buffer[]): number => buffers.reduce((sum, { length }) => sum + length, 0);
const rangeOf = (offset: number, length: number): string => `bytes=${offset}-${offset + length - 1}`;

function refusalIn({ statusCode = 0, headers }: http.IncomingMessage): CallFailed {
  const code = String(headers['x-ms-error-code'] ?? '');
  const retryAfterMs = Math.min(MAX_PAUSE_MS, retryAfterMsOf(headers['retry-after']));
  return new CallFailed(`Azure answered ${statusCode} ${code}`.trim(), statusCode, code, retryAfterMs);
}

/** Copies a stream of chunks into buffers, one after the other. */
function filler(into: Buffer[]): (chunk: Buffer) => void {
  let [index, filled] = [0, 0];
  return (chunk) => {
    for (let used = 0, target = into[index]; target && used < chunk.length; target = into[index]) {
      const copied = chunk.copy(target, filled, used);
      used += copied;
      filled += copied;
      if (filled === target.length) [index, filled] = [index + 1, 0];
    }
  };
}

/** One blob, as the holder of one lease id sees it. Every method throws CallFailed. */
export class BlobCalls {
  /** Counts of the requests that have succeeded. */
  readonly traffic = {
    read: { requests: 0, bytes: 0 },
    write: { requests: 0, bytes: 0 },
    clear: { requests: 0, bytes: 0 },
  };

  readonly #agent: http.Agent;

  constructor(readonly access: BlobAccess) {
    this.#agent = agentFor(access.uri);
  }

  async properties({ leased }: { leased: boolean }): Promise<BlobProperties> {
    const { headers, rawHeaders } = await this.#send({ method: 'HEAD', headers: leased ? this.#lease : {} });
    // Azure keeps the case of the names, so others' metadata must be written back as it was spelled.
    const metadata = rawHeaders.flatMap((name, index): [string, string][] =>
      index % 2 === 0 && name.toLowerCase().startsWith(META_PREFIX)
        ? [[name.slice(META_PREFIX.length), rawHeaders[index + 1] ?? '']]
        : [],
    );
    return {
      blobBytes: Number(headers['content-length']),
      type: String(headers['x-ms-blob-type']),
      etag: headers.etag ?? '',
      sequenceNumber: Number(headers['x-ms-blob-sequence-number']),
      copyStatus: headers['x-ms-copy-status']?.toString(),
      metadata: Object.fromEntries(metadata),
      tier: headers['x-ms-access-tier-inferred'] === 'true' ? undefined : headers['x-ms-access-tier']?.toString(),
      versioned: 'x-ms-version-id' in headers,
    };
  }

  /** Gives the new ETag. */
  async setMetadata(metadata: Metadata, etag: string): Promise<string> {
    const entries = Object.entries(metadata).map(([key, value]): [string, string] => [META_PREFIX + key, value]);
    const headers = { ...this.#lease, 'if-match': etag, ...Object.fromEntries(entries) };
    return (await this.#send({ method: 'PUT', query: 'comp=metadata', headers })).headers.etag ?? '';
  }

  async setTier(tier: string): Promise<void> {
    await this.#send({ method: 'PUT', query: 'comp=tier', headers: { ...this.#lease, 'x-ms-access-tier': tier } });
  }

  async resize(blobBytes: number, etag: string): Promise<void> {
    const headers = { ...this.#lease, 'if-match': etag, 'x-ms-blob-content-length': blobBytes };
    await this.#send({ method: 'PUT', query: 'comp=properties', headers });
  }

  async acquireLease(seconds: number): Promise<void> {
    await this.#leaseAction('acquire', {
      'x-ms-lease-duration': seconds,
      'x-ms-proposed-lease-id': this.access.leaseId,
    });
  }

  /** Renews the lease, and returns whether it is still ours. Azurite renews an expired lease for any caller. */
  async renewLease(): Promise<boolean> {
    const { headers } = await this.#leaseAction('renew', this.#lease);
    return headers['x-ms-lease-id']?.toString().toLowerCase() === this.access.leaseId;
  }

  async releaseLease(): Promise<void> {
    await this.#leaseAction('release', this.#lease);
  }

  /** Raises the blob's sequence number to `atLeast`, and returns the resulting number. Safe to repeat. */
  async raiseSequenceNumber(atLeast: number): Promise<number> {
    const raise = { 'x-ms-sequence-number-action': 'max', 'x-ms-blob-sequence-number': atLeast };
    const { headers } = await this.#send({
      method: 'PUT',
      query: 'comp=properties',
      headers: { ...this.#lease, ...raise },
    });
    return Number(headers['x-ms-blob-sequence-number']);
  }

  async read(offset: number, into: Buffer[]): Promise<void> {
    const length = lengthOf(into);
    const fill = filler(into);
    let received = 0;
    await this.#send({
      method: 'GET',
      headers: { ...this.#lease, 'x-ms-range': rangeOf(offset, length) },
      onData: (chunk) => {
        received += chunk.length;
        fill(chunk);
        this.access.onReceived?.(chunk.length);
      },
    });
    if (received !== length) throw new CallFailed(`Azure sent ${received} bytes for a read of ${length}`);
    this.#count('read', length);
  }

  /** Applied only while the blob's sequence number is no higher than `sequenceNumber`. */
  async write(offset: number, body: Buffer[], sequenceNumber: number): Promise<void> {
    const headers = this.#pageHeaders('update', rangeOf(offset, lengthOf(body)), sequenceNumber);
    await this.#send({ method: 'PUT', query: 'comp=page', headers, body });
    this.#count('write', lengthOf(body));
  }

  async clear(offset: number, length: number, sequenceNumber: number): Promise<void> {
    const headers = this.#pageHeaders('clear', rangeOf(offset, length), sequenceNumber);
    await this.#send({ method: 'PUT', query: 'comp=page', headers });
    this.#count('clear', length);
  }

  /** Whether any page in the first `length` bytes has been written. False only after a complete, empty list. */
  async hasPages(length: number): Promise<boolean> {
    const headers = { ...this.#lease, 'x-ms-range': rangeOf(0, length) };
    let marker = '';
    do {
      let xml = '';
      const onData = (chunk: Buffer): void => void (xml.includes('<PageRange>') || (xml += chunk.toString()));
      const query = `comp=pagelist&maxresults=1${marker && `&marker=${encodeURIComponent(marker)}`}`;
      await this.#send({ method: 'GET', query, headers, onData });
      if (xml.includes('<PageRange')) return true;
      if (!/(<PageList\s*\/>|<\/PageList>)\s*$/.test(xml)) throw new CallFailed('Azure sent no list of page ranges');
      marker = /<NextMarker>([^<]+)</.exec(xml)?.[1] ?? '';
    } while (marker);
    return false;
  }

  #count(operation: 'read' | 'write' | 'clear', bytes: number): void {
    this.traffic[operation].requests++;
    this.traffic[operation].bytes += bytes;
  }

  get #lease(): http.OutgoingHttpHeaders {
    return { 'x-ms-lease-id': this.access.leaseId };
  }

  #pageHeaders(action: string, range: string, sequenceNumber: number): http.OutgoingHttpHeaders {
    const guard = { 'x-ms-if-sequence-number-lt': sequenceNumber + 1 };
    return { ...this.#lease, ...guard, 'x-ms-page-write': action, 'x-ms-range': range };
  }

  #leaseAction(action: string, headers: http.OutgoingHttpHeaders): Promise<http.IncomingMessage> {
    return this.#send({ method: 'PUT', query: 'comp=lease', headers: { 'x-ms-lease-action': action, ...headers } });
  }

  #send(call: Call): Promise<http.IncomingMessage> {
    const { method, query, body = [] } = call;
    const { uri, sasToken, timeoutMs } = this.access;
    const url = new URL(`${uri}?${sasToken}${query ? `&${query}` : ''}`);
    const client = url.protocol === 'https:' ? https : http;
    const length = method === 'PUT' && { 'content-length': lengthOf(body) };
    const headers = { 'x-ms-version': API_VERSION, ...length, ...call.headers };
    return new Promise((resolve, reject) => {
      const request = client.request(url, { method, headers, agent: this.#agent });
      let over = false;
      const end = (outcome: http.IncomingMessage | CallFailed): void => {
        over = true;
        clearTimeout(timer);
        // Abort an unfinished request: the caller reuses its buffers, which must not still be being sent.
        if (!request.writableFinished || (outcome instanceof CallFailed && outcome.status === 0)) request.destroy();
        if (outcome instanceof CallFailed) reject(outcome);
        else resolve(outcome);
      };
      const lost = (error: unknown): void => end(new CallFailed(`no answer from ${url.host}: ${messageOf(error)}`));
      // The kernel buffers megabytes of an upload, which hides its progress, so the timeout scales with its size.
      const limitMs = timeoutMs * Math.max(1, lengthOf(body) / 2 ** 19);
      const timer = setTimeout(() => lost(`gave up after ${formatDuration(limitMs)}`), limitMs);
      const lastCall = performance.now() + MAX_TRANSFER_MS;
      request.on('error', lost).on('response', (response) => {
        const good = (response.statusCode ?? 0) < 300;
        response.on('data', (chunk: Buffer) => {
          if (over || !good) return;
          if (performance.now() < lastCall) timer.refresh();
          call.onData?.(chunk);
        });
        response.on('error', lost).on('end', () => end(good ? response : refusalIn(response)));
      });
      for (const part of body) request.write(part);
      request.end();
    });
  }
}
