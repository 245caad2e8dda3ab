import * as z from 'zod';
import type { Collection } from './list.ts';

/** Reading objects, from the API server or from a watched copy of it. */
export interface KubeReads {
  /** Undefined when there is no such object. */
  get<T>(path: string, schema: z.ZodType<T>, signal?: AbortSignal): Promise<T | undefined>;
  /** Lists a collection and maps each item with `select`. Items mapped to undefined are dropped as they arrive. */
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

/** Fetches each list that `isShared` accepts only once, and keeps all of its items in memory for later callers. */
export function sharingLists(reads: KubeReads, isShared: (collection: Collection) => boolean): KubeReads {
  const known = new Map<string, Promise<unknown[]>>();
  return {
    get: (path, schema, signal) => reads.get(path, schema, signal),
    async list(collection, select, signal) {
      if (!isShared(collection)) return reads.list(collection, select, signal);
      const key = JSON.stringify(collection);
      const reading = known.get(key) ?? reads.list(collection, (item) => item, signal);
      known.set(key, reading);
      return (await reading).map(select).filter((each) => each !== undefined);
    },
  };
}
