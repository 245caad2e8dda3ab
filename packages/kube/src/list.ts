import type { IncomingMessage } from 'node:http';
import type { Kube } from './client.ts';
import { PageReader, pageSchema } from './page-reader.ts';

export interface Collection {
  path: string;
  labelSelector?: string | undefined;
  fieldSelector?: string | undefined;
}

export interface ListPart {
  /** That of the whole list. */
  resourceVersion: string;
  items: unknown[];
}

/** One consistent list, a few items at a time. The server prepares the next page while this one is read. */
export async function* listInParts(
  kube: Kube,
  { path, labelSelector, fieldSelector }: Collection,
  { pageSize, signal }: { pageSize: number; signal: AbortSignal },
): AsyncGenerator<ListPart> {
  const ask = (token?: string): Promise<IncomingMessage> => {
    const response = kube.open({
      path,
      query: { limit: pageSize, continue: token, labelSelector, fieldSelector },
      signal,
    });
    // It may fail before it is awaited.
    response.catch(() => undefined);
    return response;
  };
  let next: Promise<IncomingMessage> | undefined = ask();
  const partOf = (items: unknown[], { metadata }: PageReader): ListPart => {
    if (metadata?.continue) next ??= ask(metadata.continue);
    return { resourceVersion: metadata?.resourceVersion ?? '', items };
  };
  try {
    while (next) {
      const response = await next;
      const reader = new PageReader();
      next = undefined;
      for await (const chunk of kube.chunksOf(response)) {
        const items = reader.push(chunk);
        if (reader.metadata) yield partOf(items, reader);
      }
      yield partOf(reader.end(), reader);
    }
  } finally {
    next?.then((unread) => unread.destroy()).catch(() => undefined);
  }
}

/** Where the server's storage stands now. */
export async function currentResourceVersion(kube: Kube, path: string, signal: AbortSignal): Promise<string> {
  return (await kube.read({ path, query: { limit: 1 }, signal }, pageSchema)).metadata.resourceVersion;
}
