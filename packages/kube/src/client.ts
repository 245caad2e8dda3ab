import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { formatDuration, messageOf, sleep, TimedOut } from '@podtender/async';
import { firstIssue, VERSION } from '@podtender/contracts';
import type * as z from 'zod';
import type { Call, Query } from './call.ts';
import { Credentials, type RequestOptions } from './credentials.ts';
import { ApiError, isApiError, parseStatus, unless } from './errors.ts';
import type { ClusterChoice } from './kubeconfig.ts';
import { listAll, type Collection } from './list.ts';
import type { KubeReads } from './reads.ts';

export interface KubeOptions extends ClusterChoice {
  /** Names the caller in the API server's audit log and in managedFields. */
  name: string;
  timeoutMs?: number;
  /** How often a call is made again when the server answers with Retry-After. A service's queue does that itself. */
  retries?: number;
}

/** The Date header has whole seconds, and takes time to arrive. */
const CLOCK_TOLERANCE_MS = 3000;

export async function readBody(response: IncomingMessage): Promise<string> {
  const chunks: Buffer[] = [];
  response.on('data', (chunk: Buffer) => chunks.push(chunk));
  await new Promise((resolve, reject) => response.once('end', resolve).once('error', reject));
  return Buffer.concat(chunks).toString();
}

function queryString(query: Query = {}): string {
  const given = Object.entries(query).flatMap(([name, value]): [string, string][] =>
    value === undefined || value === '' ? [] : [[name, String(value)]],
  );
  return given.length > 0 ? `?${new URLSearchParams(given).toString()}` : '';
}

function contentTypeOf({ method, body, contentType }: Call): string {
  const patch = Array.isArray(body) ? 'application/json-patch+json' : 'application/merge-patch+json';
  return contentType ?? (method === 'PATCH' ? patch : 'application/json');
}

function asksForRetry(error: unknown): error is ApiError {
  return error instanceof ApiError && (error.code === 429 || error.code >= 500) && error.retryAfterMs > 0;
}

/** The API server, in raw JSON: objects keep every field, and have one shape wherever they come from. */
export class Kube implements KubeReads {
  readonly credentials: Credentials;
  readonly userAgent: string;
  readonly timeoutMs: number;
  readonly #retries: number;
  #clockOffsetMs = 0;
  /** When the API server last gave a good answer, by `performance.now()`. */
  answeredAt: number = -Infinity;

  constructor(options: KubeOptions) {
    this.credentials = new Credentials(options);
    this.userAgent = `${options.name}/${VERSION}`;
    this.timeoutMs = options.timeoutMs ?? 30_000;
    this.#retries = options.retries ?? 0;
  }

  /** Undefined when there is no such object. */
  get<T>(path: string, schema: z.ZodType<T>, signal?: AbortSignal): Promise<T | undefined> {
    return unless(this.read({ path, signal }, schema), 404);
  }

  list<T>(collection: Collection, select: (item: unknown) => T | undefined, signal?: AbortSignal): Promise<T[]> {
    return listAll(this, collection, select, signal);
  }

  /** The time by the API server's clock, for comparing with the timestamps in its objects. */
  now(): number {
    return Date.now() + this.#clockOffsetMs;
  }

  /** Makes a call and checks its answer. */
  async read<T>(call: Call, schema: z.ZodType<T>): Promise<T> {
    const parsed = schema.safeParse(JSON.parse(await this.send(call)));
    if (parsed.success) return parsed.data;
    throw new Error(`the API server's answer for ${call.path} is not as expected: ${firstIssue(parsed.error)}`);
  }

  /** Makes a call and gives its answer as text. */
  async send(call: Call): Promise<string> {
    const { response, deadline } = await this.#openWithRetries(call);
    const timer = setTimeout(() => response.destroy(this.#timedOut(call)), deadline - performance.now());
    try {
      return await readBody(response);
    } catch (error) {
      throw this.#unreachable(error);
    } finally {
      clearTimeout(timer);
    }
  }

  /** Streams a response body at the caller's pace. Only time spent waiting for the server counts towards the timeout. */
  async *chunksOf(response: IncomingMessage): AsyncGenerator<Buffer> {
    let isWaiting = true;
    // One timer for the whole body, since a list comes as a chunk for each item.
    const timer = setTimeout(() => isWaiting && response.destroy(this.#timedOut({})), this.timeoutMs);
    try {
      for await (const chunk of response) {
        isWaiting = false;
        if (Buffer.isBuffer(chunk)) yield chunk;
        isWaiting = true;
        timer.refresh();
      }
    } catch (error) {
      throw this.#unreachable(error);
    } finally {
      clearTimeout(timer);
    }
  }

  /** Resolves when the headers of a successful response arrive. The caller must read the body and limit its time. */
  async open(call: Call): Promise<IncomingMessage> {
    return (await this.#openWithRetries(call)).response;
  }

  close(): void {
    this.credentials.close();
  }

  /** Returns the deadline of the last attempt, so signing in and waiting to retry do not count towards the timeout. */
  async #openWithRetries(call: Call): Promise<{ response: IncomingMessage; deadline: number }> {
    for (let retried = 0, reloaded = false; ;) {
      const signingIn = this.credentials.requestOptions();
      const options = await signingIn;
      const deadline = performance.now() + (call.timeoutMs ?? this.timeoutMs);
      try {
        return { response: await this.#openOnce(call, options), deadline };
      } catch (error) {
        if (isApiError(error, 401) && !reloaded) {
          reloaded = true;
          this.credentials.reload(signingIn);
        } else if (asksForRetry(error) && retried++ < this.#retries)
          await sleep(Math.min(error.retryAfterMs, this.timeoutMs), call.signal);
        else throw error;
      }
    }
  }

  async #openOnce(call: Call, base: RequestOptions): Promise<IncomingMessage> {
    const url = new URL(this.credentials.server + call.path + queryString(call.query));
    const request = (url.protocol === 'https:' ? https : http).request(url, { ...base, method: call.method });
    const body = call.body === undefined ? undefined : Buffer.from(JSON.stringify(call.body));
    request.setHeader('Accept', 'application/json, */*').setHeader('User-Agent', this.userAgent);
    if (body) request.setHeader('Content-Type', contentTypeOf(call));
    if (body) request.setHeader('Content-Length', body.length);
    const abort = (): void => void request.destroy(new Error('the call was cancelled'));
    const timer = setTimeout(() => request.destroy(this.#timedOut(call)), call.timeoutMs ?? this.timeoutMs);
    call.signal?.addEventListener('abort', abort);
    request.once('close', () => call.signal?.removeEventListener('abort', abort));
    try {
      const response = await new Promise<IncomingMessage>((resolve, reject) => {
        request.once('response', resolve).on('error', reject).end(body);
        if (call.signal?.aborted) abort();
      });
      const code = response.statusCode ?? 0;
      if (code < 300) return this.#noteAnswer(response);
      throw new ApiError(
        code,
        parseStatus(await readBody(response)),
        Number(response.headers['retry-after']) || undefined,
      );
    } catch (error) {
      throw this.#unreachable(error);
    } finally {
      clearTimeout(timer);
    }
  }

  #noteAnswer(response: IncomingMessage): IncomingMessage {
    const offsetMs = Date.parse(response.headers.date ?? '') - Date.now();
    this.#clockOffsetMs = Math.abs(offsetMs) > CLOCK_TOLERANCE_MS ? offsetMs : 0;
    this.answeredAt = performance.now();
    return response;
  }

  #timedOut(call: Pick<Call, 'timeoutMs'>): TimedOut {
    return new TimedOut(`the API server did not answer within ${formatDuration(call.timeoutMs ?? this.timeoutMs)}`);
  }

  #unreachable(error: unknown): Error {
    if (error instanceof ApiError || error instanceof TimedOut) return error;
    return new Error(`cannot reach the API server at ${this.credentials.server}: ${messageOf(error)}`);
  }
}
