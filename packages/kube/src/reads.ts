import * as z from 'zod';
import type { Collection } from './list.ts';

/** Reading objects, from the API server or from a watched copy of it. */
export interface KubeReads {
  /** Undefined when there is no such object. */
  get<T>(path: string, schema: z.ZodType<T>, signal?: AbortSignal): Promise<T | undefined>;
  /** What `select` makes of each item. An item for which it gives undefined takes no memory. */
  list<T>(collection: Collection, select: (item: unknown) => T | undefined, signal?: AbortSignal): Promise<T[]>;
}

/** Gets each path once, however often it is asked for. */
export function readingOnce(reads: KubeReads): KubeReads {
  const known = new Map<string, Promise<unknown>>();
  return {
    list: (collection, select, signal) => reads.list(collection, select, signal),
    async get(path, schema, signal) {
      const reading = known.get(path) ?? reads.get(path, z.unknown(), signal);
      known.set(path, reading);
      const object = await reading;
      return object === undefined ? undefined : schema.parse(object);
    },
  };
}
