import type { IncomingMessage } from 'node:http';
import type * as z from 'zod';

export type Query = Record<string, string | number | undefined>;

export interface Call {
  method?: string;
  path: string;
  query?: Query;
  body?: unknown;
  /** A PATCH is a merge patch, or a JSON patch if its body is a list, unless this says otherwise. */
  contentType?: string;
  signal?: AbortSignal | undefined;
  timeoutMs?: number;
}

/** The calls of `Kube` that lists are built on. */
export interface Caller {
  open(call: Call): Promise<IncomingMessage>;
  chunksOf(response: IncomingMessage): AsyncIterable<Buffer>;
  read<T>(call: Call, schema: z.ZodType<T>): Promise<T>;
}
