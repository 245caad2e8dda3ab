import type { Labels, Selector } from '@podtender/kube';
import { selectorOf, type Migrator } from '../api/migrator.ts';

/** Migrators by name. A selector is compiled when a pod is first tried against it. */
type Bucket = Map<string, { migrator: Migrator; selects?: Selector }>;

/** The bucket for Migrators whose selector has no `matchLabels`. */
const ANY = '';

function bucketOf({ spec }: Migrator): string {
  return Object.entries(spec?.selector?.matchLabels ?? {})[0]?.join('=') ?? ANY;
}

/** Indexes Migrators by namespace and by one of their `matchLabels`, so that a pod is matched against only a few. */
export class Catalog {
  readonly #namespaces = new Map<string, Map<string, Bucket>>();

  constructor(migrators: Migrator[] = []) {
    for (const migrator of migrators) this.#add(migrator);
  }

  get namespaces(): string[] {
    return [...this.#namespaces.keys()];
  }

  has(namespace: string): boolean {
    return this.#namespaces.has(namespace);
  }

  replace(before: Migrator | undefined, after: Migrator | undefined): void {
    if (before) this.#remove(before);
    if (after) this.#add(after);
  }

  /** The Migrators that select a pod with these labels, sorted by name. */
  selecting(namespace: string, labels: Labels = {}): Migrator[] {
    const buckets = this.#namespaces.get(namespace);
    const found: Migrator[] = [];
    for (const key of [ANY, ...Object.keys(labels).map((label) => `${label}=${labels[label] ?? ''}`)]) {
      for (const entry of buckets?.get(key)?.values() ?? []) {
        entry.selects ??= selectorOf(entry.migrator);
        if (entry.selects(labels)) found.push(entry.migrator);
      }
    }
    return found.sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
  }

  #add(migrator: Migrator): void {
    const { namespace, name } = migrator.metadata;
    const buckets = this.#namespaces.get(namespace) ?? new Map<string, Bucket>();
    const entry = { migrator };
    const bucket = buckets.get(bucketOf(migrator))?.set(name, entry) ?? new Map([[name, entry]]);
    this.#namespaces.set(namespace, buckets.set(bucketOf(migrator), bucket));
  }

  #remove(migrator: Migrator): void {
    const { namespace, name } = migrator.metadata;
    const buckets = this.#namespaces.get(namespace);
    const bucket = buckets?.get(bucketOf(migrator));
    bucket?.delete(name);
    if (bucket?.size === 0) buckets?.delete(bucketOf(migrator));
    if (buckets?.size === 0) this.#namespaces.delete(namespace);
  }
}
