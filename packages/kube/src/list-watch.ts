import type { IncomingMessage } from 'node:http';
import { z } from 'zod';
import type { Kube } from './client.ts';
import { ApiError, statusSchema } from './errors.ts';

export interface Collection {
  path: string;
  labelSelector?: string | undefined;
  fieldSelector?: string | undefined;
}

const pageSchema = z.object({
  metadata: z.object({ resourceVersion: z.string(), continue: z.string().optional() }),
  items: z.array(z.unknown()).nullable(),
});

export interface Page {
  resourceVersion: string;
  items: unknown[];
}

/** One consistent list, page by page. The next page is on its way while the caller works on this one. */
export async function* listPages(
  kube: Kube,
  { path, labelSelector, fieldSelector }: Collection,
  { pageSize, signal }: { pageSize: number; signal: AbortSignal },
): AsyncGenerator<Page> {
  const fetchPage = (token?: string): Promise<z.infer<typeof pageSchema>> => {
    const query = { limit: pageSize, continue: token, labelSelector, fieldSelector };
    const page = kube.read({ path, query, signal }, pageSchema);
    // It may fail before it is awaited, or never be awaited.
    page.catch(() => undefined);
    return page;
  };
  let next: ReturnType<typeof fetchPage> | undefined = fetchPage();
  while (next) {
    const { metadata, items }: z.infer<typeof pageSchema> = await next;
    next = metadata.continue ? fetchPage(metadata.continue) : undefined;
    // Lets the request leave before the caller takes the thread.
    if (next) await new Promise(setImmediate);
    yield { resourceVersion: metadata.resourceVersion, items: items ?? [] };
  }
}

/** Where the server's storage stands now. */
export async function currentResourceVersion(kube: Kube, path: string, signal: AbortSignal): Promise<string> {
  return (await kube.read({ path, query: { limit: 1 }, signal }, pageSchema)).metadata.resourceVersion;
}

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
    let event: WatchEvent;
    try {
      event = watchEventSchema.parse(JSON.parse(line));
    } catch {
      // The parser's own message would quote the object.
      throw new Error('the watch sent a line that is no watch event');
    }
    if (event.type === 'ERROR') {
      const status = statusSchema.parse(event.object);
      throw new ApiError(status.code ?? 500, status);
    }
    yield event;
  }
}

/** Opens a watch. The socket is read only as fast as the events are taken. */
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
