import { messageOf, RetryLater } from '@podtender/async';
import * as z from 'zod';

const failureSchema = z.object({
  statusCode: z.number().optional(),
  code: z.string().optional(),
  // The answer to a HEAD has no body, so its code is only in a header.
  details: z.object({ errorCode: z.string().optional() }).optional().catch(undefined),
});

/** The HTTP status of an SDK's error. Undefined when Azure did not answer. */
export function statusOf(error: unknown): number | undefined {
  return failureSchema.safeParse(error).data?.statusCode;
}

/** Azure's name for an error, such as `BlobNotFound`. */
export function codeOf(error: unknown): string | undefined {
  const failure = failureSchema.safeParse(error).data;
  return failure?.details?.errorCode ?? failure?.code;
}

/** Returns undefined if the call fails with one of these Azure error codes. */
export async function except<T>(call: Promise<T>, ...codes: string[]): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    if (codes.includes(codeOf(error) ?? '')) return undefined;
    throw error;
  }
}

/** Someone holds the blob's lease. */
export class InUse extends Error {
  constructor(readonly node: string | undefined) {
    super(`the disk is still in use ${node ? `on the node ${node}` : 'by the holder of its lease'}`);
  }
}

/** A clone's source is larger than the clone. */
export class Outgrown extends Error {
  constructor(readonly sourceBytes: number) {
    super('the source is larger than its clone');
  }
}

const MAX_QUOTED = 400;

function explanationOf(error: unknown): string {
  if (error instanceof Error && error.name === 'AbortError') return 'Azure did not answer in time';
  // Cut off the request id and the time, which would make each repeat of a failure look new.
  const [said = ''] = messageOf(error).split(/\s*(?:RequestId:|Trace ID:|Correlation ID:)/);
  const status = statusOf(error);
  const answer = status ? `Azure answered ${[status, codeOf(error)].filter(Boolean).join(' ')}` : '';
  return [
    answer,
    said
      .replace(/sig=[^&\s]+/g, 'sig=…')
      .slice(0, MAX_QUOTED)
      .replace(/\.$/, ''),
  ]
    .filter(Boolean)
    .join(': ');
}

/** A failed Azure call, as one line for an Event. It omits the request, which carries a signature. */
export class AzureFailure extends RetryLater {
  readonly statusCode: number | undefined;
  readonly code: string | undefined;

  constructor(action: string, error: unknown, { remedy = '', retryAfterMs = 0 } = {}) {
    super(`cannot ${action}: ${explanationOf(error)}${remedy && `; ${remedy}`}`, retryAfterMs);
    this.statusCode = statusOf(error);
    this.code = codeOf(error);
  }
}

/** Retry-After is a number of seconds, or a date. */
export function retryAfterMsOf(header: string | undefined, now: number = Date.now()): number {
  if (!header) return 0;
  return Math.max(0, /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - now) || 0;
}
