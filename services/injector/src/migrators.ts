import { withDeadline } from '@podtender/async';
import { keyOf, MIGRATORS, nameOf, type ObjectName } from '@podtender/contracts';
import type { Labels } from '@podtender/kube';
import { Catalog, getMigrator, listMigrators, migratorSchema, type Migrator } from '@podtender/migrations';
import type { Manager, View } from '@podtender/runtime';
import type { Settings } from './config.ts';

/** Lets calls for one key share an answer that is already on its way. */
class SharedCalls<T> {
  readonly #calls = new Map<string, Promise<T>>();

  join(key: string, call: () => Promise<T>): Promise<T> {
    const known = this.#calls.get(key);
    if (known) return known;
    const started = call().finally(() => this.#calls.get(key) === started && this.forget(key));
    this.#calls.set(key, started);
    return started;
  }

  forget(key: string): void {
    this.#calls.delete(key);
  }
}

/** What the injector knows of Migrators: from the bus while that is fresh, and from the API server on demand. */
export class Migrators {
  readonly #catalog = new Catalog();
  readonly #lists = new SharedCalls<Catalog>();
  readonly #gets = new SharedCalls<Migrator | undefined>();
  readonly view: View<Migrator, Migrator>;

  constructor(private readonly manager: Manager<Settings>) {
    this.view = manager.view({
      resource: MIGRATORS,
      schema: migratorSchema,
      select: (migrator) => migrator,
      onChange: ({ key, before, after }) => {
        this.#catalog.replace(before, after);
        this.#gets.forget(key);
      },
    });
  }

  /** Whether the view knows every Migrator of the namespace. A Migrator too large for the bus might select any pod. */
  isFresh(namespace: string | undefined): boolean {
    return (
      this.view.whyStale() === undefined && this.view.covers(namespace) && !this.#withUnknown.includes(namespace ?? '')
    );
  }

  /** The namespaces that have a Migrator. Undefined when the view is not fresh. */
  get namespaces(): string[] | undefined {
    return this.view.whyStale() === undefined
      ? [...new Set([...this.#catalog.namespaces, ...this.#withUnknown])]
      : undefined;
  }

  get #withUnknown(): string[] {
    return [...this.view.unknown.keys()].flatMap((key) => nameOf(key).namespace ?? []);
  }

  /** Undefined when the view is not fresh. */
  selecting(namespace: string, labels: Labels | undefined): Migrator[] | undefined {
    return this.isFresh(namespace) ? this.#catalog.selecting(namespace, labels) : undefined;
  }

  peek(named: ObjectName): Migrator | undefined {
    return this.view.peek(named);
  }

  async readSelecting(namespace: string, labels: Labels | undefined): Promise<Migrator[]> {
    const list = (): Promise<Catalog> =>
      this.#inTime(async (signal) => new Catalog(await listMigrators(this.manager.kube, [namespace], signal)));
    return (await this.#lists.join(namespace, list)).selecting(namespace, labels);
  }

  read(named: ObjectName): Promise<Migrator | undefined> {
    return this.#gets.join(keyOf(named), () => this.#inTime((signal) => getMigrator(this.manager.kube, named, signal)));
  }

  /** Reads these Migrators again from the API server, omitting any that are gone. */
  async reread(known: Migrator[]): Promise<Migrator[]> {
    return (await Promise.all(known.map(({ metadata }) => this.read(metadata)))).flatMap((found) => found ?? []);
  }

  #inTime<T>(call: (signal: AbortSignal) => Promise<T>): Promise<T> {
    return withDeadline(undefined, this.manager.settings.lookUpTimeout, call);
  }
}
