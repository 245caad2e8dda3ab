import type { IncomingMessage } from 'node:http';
import type { Caller } from './call.ts';
import { PageReader, pageSchema, type PageMetadata } from './page-reader.ts';

export interface Collection {
  path: string;
  labelSelector?: string | undefined;
  fieldSelector?: string | undefined;
  /** From the API server's memory, which may be a moment behind. Otherwise a selector can cost a scan of etcd. */
  cached?: boolean | undefined;
}

export interface ListPart {
  /** The resourceVersion of the whole list. */
  resourceVersion: string;
  items: unknown[];
}

const PAGE_SIZE = 500;

/** One consistent list, a few items at a time. The server prepares the next page while this one is read. */
export async function* listInParts(
  kube: Caller,
  { path, labelSelector, fieldSelector, cached }: Collection,
  { pageSize, signal }: { pageSize: number; signal: AbortSignal | undefined },
): AsyncGenerator<ListPart> {
  const ask = (token?: string): Promise<IncomingMessage> => {
    const resourceVersion = cached && !token ? '0' : undefined;
    const response = kube.open({
      path,
      query: { limit: pageSize, continue: token, resourceVersion, labelSelector, fieldSelector },
      signal,
    });
    // Avoid an unhandled rejection: a prefetched page may fail before it is awaited.
    response.catch(() => undefined);
    return response;
  };
  let next: Promise<IncomingMessage> | undefined = ask();
  try {
    while (next) {
      const response: IncomingMessage = await next;
      next = undefined;
      for await (const { metadata, items } of readPage(kube.chunksOf(response))) {
        next ??= metadata.continue ? ask(metadata.continue) : undefined;
        yield { resourceVersion: metadata.resourceVersion, items };
      }
    }
  } finally {
    next?.then((unread) => unread.destroy()).catch(() => undefined);
  }
}

/** Lists a collection and maps each item with `select`. Items mapped to undefined are dropped as they arrive. */
export async function listAll<T>(
  kube: Caller,
  collection: Collection,
  select: (item: unknown) => T | undefined,
  signal?: AbortSignal,
): Promise<T[]> {
  const kept: T[] = [];
  for await (const { items } of listInParts(kube, collection, { pageSize: PAGE_SIZE, signal })) {
    kept.push(...items.map(select).filter((each) => each !== undefined));
  }
  return kept;
}

async function* readPage(chunks: AsyncIterable<Buffer>): AsyncGenerator<{ metadata: PageMetadata; items: unknown[] }> {
  const reader = new PageReader();
  for await (const chunk of chunks) {
    const items = reader.push(chunk);
    if (reader.metadata) yield { metadata: reader.metadata, items };
  }
  const items = reader.end();
  if (reader.metadata) yield { metadata: reader.metadata, items };
}

/** The API server's latest resourceVersion. */
export async function currentResourceVersion(kube: Caller, path: string, signal: AbortSignal): Promise<string> {
  return (await kube.read({ path, query: { limit: 1 }, signal }, pageSchema)).metadata.resourceVersion;
}
