import type { IncomingMessage } from 'node:http';
import * as z from 'zod';
import type { Kube } from './client.ts';
import { ApiError, statusSchema } from './errors.ts';
import { parseOrUndefined, withoutManagedFields } from './lean-json.ts';
import type { Collection } from './list.ts';

const watchEventSchema = z.object({ type: z.string(), object: z.unknown() });
export type WatchEvent = z.infer<typeof watchEventSchema>;

export interface WatchOptions {
  resourceVersion: string;
  /** A watch that sends nothing for this long, while it is being read, is ended. */
  idleMs: number;
  signal: AbortSignal;
}

/** Keeps a line of any length from filling the memory. etcd stores no object above 1.5 MiB by default. */
const MAX_LINE_LENGTH = 32 * 1024 * 1024;

async function* readLines(response: IncomingMessage, idleMs: number): AsyncGenerator<string> {
  const idle = new Error('idle');
  const startTimer = (): NodeJS.Timeout => setTimeout(() => response.destroy(idle), idleMs);
  let timer = startTimer();
  let partial = '';
  try {
    for await (const chunk of response.setEncoding('utf8')) {
      clearTimeout(timer);
      const lines = String(chunk).split('\n');
      lines[0] = partial + (lines[0] ?? '');
      partial = lines.pop() ?? '';
      if (partial.length > MAX_LINE_LENGTH) throw new Error('the watch sent an endless line');
      yield* lines.filter((line) => line !== '');
      timer = startTimer();
    }
  } catch (error) {
    if (error !== idle) throw new Error('the connection to the API server broke during a watch', { cause: error });
  } finally {
    clearTimeout(timer);
  }
}

async function* readEvents(response: IncomingMessage, idleMs: number): AsyncGenerator<WatchEvent> {
  for await (const line of readLines(response, idleMs)) {
    // Throw our own error for a bad line: the JSON parser's message would quote the object's contents.
    const { data: event } = watchEventSchema.safeParse(
      parseOrUndefined(withoutManagedFields(line)) ?? parseOrUndefined(line),
    );
    if (!event) throw new Error('the watch sent a line that is not a watch event');
    if (event.type === 'ERROR') {
      const status = statusSchema.parse(event.object);
      throw new ApiError(status.code ?? 500, status);
    }
    yield event;
  }
}

/** Opens a watch. The socket is read only as fast as the events are taken. Objects may lack managedFields. */
export async function openWatch(
  kube: Kube,
  { path, labelSelector, fieldSelector }: Collection,
  { resourceVersion, idleMs, signal }: WatchOptions,
): Promise<AsyncGenerator<WatchEvent>> {
  const timeoutSeconds = 300 + Math.floor(Math.random() * 300);
  const query = {
    watch: 1,
    resourceVersion,
    allowWatchBookmarks: 'true',
    timeoutSeconds,
    labelSelector,
    fieldSelector,
  };
  return readEvents(await kube.open({ path, query, signal }), idleMs);
}
