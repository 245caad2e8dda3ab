import * as z from 'zod';
import type { Kube } from './client.ts';
import { isApiError } from './errors.ts';
import { Informer } from './informer.ts';
import type { Collection } from './list.ts';
import type { KubeReads } from './reads.ts';
import { parseFieldSelector, parseSelector } from './selectors.ts';

export interface WatchedReadsOptions {
  signal: AbortSignal;
  /** Many objects will be read, so each kind gets one watch for its whole namespace, and not one for each selector. */
  many: boolean;
  onChange: () => void;
}

const OBJECT_PATH = /^(\/apis?\/(?:[^/]+\/)?v\d\w*(?:\/namespaces\/[^/]+)?\/[^/]+)\/([^/]+)$/;
/** These are large or sensitive, so they are never listed without a selector. */
const NEVER_WHOLE = /\/(secrets|configmaps)$/;
/** A kind with more selectors than this is watched whole. */
const MAX_SELECTIONS = 4;
/** How long a read without a watch is cached: `present` for an object, `rest` for other paths and after a 403. */
const MAX_AGE_MS = { present: 2000, rest: 120_000 };

/** Serves reads from informers, each of which is started when it is first needed. */
export class WatchedReads implements KubeReads {
  /** By path, and then by selectors. */
  readonly #informers = new Map<string, Map<string, Informer>>();
  readonly #unwatched = new Map<string, { answer: Promise<unknown>; until: number }>();

  constructor(
    private readonly kube: Kube,
    private readonly options: WatchedReadsOptions,
  ) {}

  async get<T>(path: string, schema: z.ZodType<T>): Promise<T | undefined> {
    const object = await this.#object(path);
    return object === undefined ? undefined : schema.parse(object);
  }

  async list<T>(collection: Collection, select: (item: unknown) => T | undefined): Promise<T[]> {
    const items = await this.#informerFor(collection).items();
    const hasLabels = parseSelector(collection.labelSelector ?? '');
    const hasFields = parseFieldSelector(collection.fieldSelector ?? '');
    return [...items.values()]
      .filter(({ labels, object }) => hasLabels(labels) && hasFields(object))
      .map(({ object }) => select(object))
      .filter((each) => each !== undefined);
  }

  /** What an object was when a watch saw it being deleted. */
  lastStateOf(path: string): unknown {
    const [, collection = '', name = ''] = OBJECT_PATH.exec(path) ?? [];
    const informers = [...(this.#informers.get(collection)?.values() ?? [])];
    return informers.map(({ deleted }) => deleted.get(decodeURIComponent(name))).find(Boolean);
  }

  async #object(path: string): Promise<unknown> {
    const [, collection, encoded = ''] = OBJECT_PATH.exec(path) ?? [];
    if (!collection) return this.#withoutWatch(path, MAX_AGE_MS.rest);
    const name = decodeURIComponent(encoded);
    const fieldSelector = `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}`;
    try {
      return (await this.#informerFor({ path: collection, fieldSelector }).items()).get(name)?.object;
    } catch (error) {
      if (isApiError(error, 404)) return undefined;
      // A user may be allowed to get an object, and not to list it.
      if (isApiError(error, 403, 405)) return this.#withoutWatch(path, MAX_AGE_MS.present);
      throw error;
    }
  }

  #withoutWatch(path: string, maxAgeMs: number): Promise<unknown> {
    const known = this.#unwatched.get(path);
    if (known && performance.now() < known.until) return known.answer;
    const answer = this.kube.get(path, z.unknown(), this.options.signal);
    const entry = { answer, until: performance.now() + maxAgeMs };
    answer.catch((error: unknown) => (entry.until = isApiError(error, 403) ? performance.now() + MAX_AGE_MS.rest : 0));
    this.#unwatched.set(path, entry);
    return answer;
  }

  #informerFor({ path, labelSelector = '', fieldSelector = '' }: Collection): Informer {
    const { many, signal, onChange } = this.options;
    const known = this.#informers.get(path) ?? new Map<string, Informer>();
    this.#informers.set(path, known);
    const isCrowded = known.size >= MAX_SELECTIONS || (many && path.includes('/namespaces/'));
    const selection = `${labelSelector};${fieldSelector}`;
    const isWhole = !known.has(selection) && (known.has(';') || isCrowded) && !NEVER_WHOLE.test(path);
    const [key, collection] = isWhole ? [';', { path }] : [selection, { path, labelSelector, fieldSelector }];
    const informer = known.get(key) ?? new Informer(this.kube, collection, signal, onChange);
    known.set(key, informer);
    return informer;
  }
}
