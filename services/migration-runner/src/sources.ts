// The bus only says what to reconcile. Every decision is then made from the API server.
import {
  keyOf,
  kubeObjectSchema,
  MIGRATORS,
  nameOf,
  objectMetaSchema,
  podSchema,
  stringMap,
  type KubeObject,
  type ObjectName,
  type Pod,
} from '@podtender/contracts';
import {
  Catalog,
  gateIndex,
  mayStart,
  POST_JOB_SUFFIX,
  postProgressOf,
  JOB_SUFFIX,
  revisionOf,
  selectedPodOf,
  migratorSchema,
  progressOf,
  type Migrator,
  type Snapshot,
} from '@podtender/migrations';
import { watch, type Controller, type Manager, type Source, type View } from '@podtender/runtime';
import * as z from 'zod';
import { gatedReleases } from './controllers/gates.ts';

interface Gated extends ObjectName {
  releases: [migrator: string, release: string][];
  revision: string | undefined;
}

export const WORKLOADS = ['deployments.apps', 'statefulsets.apps', 'daemonsets.apps'];

const workloadSchema = z.object({
  metadata: objectMetaSchema.extend({ generation: z.number().optional() }),
  spec: z
    .object({ template: z.object({ metadata: z.object({ labels: stringMap.optional() }) }).optional() })
    .optional(),
  status: z.object({ observedGeneration: z.number().optional() }).optional(),
});
type Workload = z.infer<typeof workloadSchema>;

/** A reconcile lists the Migrator's pods, so during a rollout a larger application is reconciled less often. */
const SOON = { leastMs: 500, perPodMs: 10 };

const OWN_JOB = new RegExp(`(${JOB_SUFFIX}|${POST_JOB_SUFFIX})$`);

export class Sources {
  readonly migrators: View<Migrator, Migrator>;
  /** Of all pods, only the gated ones are kept. */
  readonly pods: View<Pod, Gated>;
  /** The Migrator of each migration Job. */
  readonly #jobs: View<KubeObject, ObjectName>;
  /** These views store nothing: a workload's change only wakes the Migrators that select its template. */
  readonly #workloads: View<Workload, never>[];
  readonly #catalog = new Catalog();
  /** The Migrators that wait for what their `spec.after` names. */
  readonly #waiting = new Map<string, ObjectName>();
  /** By Migrator, the unselected pods and the workloads that its waiting post step watches, as KIND/NAME. */
  readonly #neighbours = new Map<string, { migrator: ObjectName; names: Set<string> }>();
  readonly #cronJobs: View<KubeObject, never>;
  readonly #pauses = new Map<string, number>();

  constructor(manager: Manager) {
    this.migrators = manager.view({
      resource: MIGRATORS,
      schema: migratorSchema,
      select: (migrator) => migrator,
      onChange: ({ key, before, after }) => {
        this.#catalog.replace(before, after);
        if (after && progressOf(after)?.reason === 'WaitingForPrerequisite') this.#waiting.set(key, nameOf(key));
        else this.#waiting.delete(key);
        if (!after) for (const map of [this.#neighbours, this.#pauses]) map.delete(key);
      },
    });
    this.pods = manager.view({
      resource: 'pods',
      schema: podSchema,
      select: (pod) => {
        const { namespace, name } = pod.metadata;
        return gateIndex(pod) === -1
          ? undefined
          : { namespace, name, releases: gatedReleases(pod), revision: revisionOf(pod) };
      },
    });
    this.#workloads = WORKLOADS.map((resource) =>
      manager.view<Workload, never>({ resource, schema: workloadSchema, select: () => undefined }),
    );
    this.#cronJobs = manager.view<KubeObject, never>({
      resource: 'cronjobs.batch',
      schema: kubeObjectSchema,
      select: () => undefined,
    });
    this.#jobs = manager.view({
      resource: 'jobs.batch',
      schema: kubeObjectSchema,
      select: ({ metadata: { namespace, ownerReferences } }) => {
        const owner = ownerReferences?.find(({ kind }) => kind === 'Migrator');
        return owner && { namespace, name: owner.name };
      },
    });
  }

  ofMigrators(): Source<ObjectName>[] {
    return [
      watch(this.migrators, ({ key }, controller) => {
        void controller.add(nameOf(key));
        this.#addWaiting(key, controller);
      }),
      watch<KubeObject, never, ObjectName>(this.#cronJobs, ({ key }, controller) =>
        this.#addNeighbours('cronjob', key, controller),
      ),
      watch(this.#jobs, ({ key, before, after = before, unknown }, controller) => {
        this.#addNeighbours('job', key, controller);
        this.#addWaiting(key, controller);
        if (after) void controller.add(after);
        else if (unknown && OWN_JOB.test(key)) void controller.add(nameOf(key.replace(OWN_JOB, '')));
      }),
      watch(this.pods, ({ key, state, unknown }, controller) => {
        this.#addDoubtful(key, unknown, controller);
        this.#addNeighbours('pod', key, controller);
        if (state) this.#onPod(state.object, state.deleted !== undefined, controller);
      }),
      ...this.#workloads.map((view) =>
        watch<Workload, never, ObjectName>(view, ({ key, state, unknown }, controller) => {
          this.#addDoubtful(key, unknown, controller);
          this.#addWaiting(key, controller);
          this.#addNeighbours(view.resource.replace('s.apps', ''), key, controller);
          if (state) this.#onWorkload(state.object, controller);
        }),
      ),
    ];
  }

  ofGates(): Source<ObjectName>[] {
    return [
      watch(this.pods, ({ key, before, after, unknown }, controller) => {
        if (after ? this.#mayOpen(after) : (before ?? unknown)) void controller.add(nameOf(key));
      }),
      watch(this.migrators, ({ key }, controller) => {
        const { namespace, name } = nameOf(key);
        for (const pod of this.pods.lastKnown()) {
          const awaitsIt = pod.namespace === namespace && pod.releases.some(([migrator]) => migrator === name);
          if (awaitsIt && this.#mayOpen(pod)) void controller.add(pod);
        }
      }),
    ];
  }

  /** Remembers what a reconcile read. True if it found a new neighbour, whose changes since the read were not watched. */
  noteRead({ migrator: { metadata }, pods, neighbours }: Snapshot): boolean {
    const key = keyOf(metadata);
    if (pods.length * SOON.perPodMs > SOON.leastMs) this.#pauses.set(key, pods.length * SOON.perPodMs);
    else this.#pauses.delete(key);
    const ofPods = neighbours?.pods.map((pod) => `pod/${pod.metadata.name}`) ?? [];
    const names = new Set([...ofPods, ...(neighbours?.sources.map(({ name }) => name) ?? [])]);
    const before = this.#neighbours.get(key)?.names;
    if (names.size > 0) this.#neighbours.set(key, { migrator: nameOf(key), names });
    else this.#neighbours.delete(key);
    return [...names].some((name) => !before?.has(name));
  }

  #addNeighbours(kind: string, key: string, controller: Controller<ObjectName>): void {
    if (this.#neighbours.size === 0) return;
    const { namespace, name } = nameOf(key);
    for (const { migrator, names } of this.#neighbours.values())
      if (migrator.namespace === namespace && names.has(`${kind}/${name}`)) this.#addSoon(migrator, controller);
  }

  /** Queues the Migrator after a pause, to batch the many changes of a rollout that delay no pod. */
  #addSoon(migrator: ObjectName, controller: Controller<ObjectName>): void {
    controller.addAfter(migrator, this.#pauses.get(keyOf(migrator)) ?? SOON.leastMs);
  }

  #addWaiting(key: string, controller: Controller<ObjectName>): void {
    for (const named of this.#waiting.values())
      if (named.namespace === nameOf(key).namespace) this.#addSoon(named, controller);
  }

  /** If the object or a Migrator is unknown to its view, selectors cannot be matched, so queue every possible match. */
  #addDoubtful(key: string, unknown: string | undefined, controller: Controller<ObjectName>): void {
    const doubtful = [...this.migrators.unknown.keys()].map(nameOf);
    if (unknown) doubtful.push(...this.migrators.lastKnown().map(({ metadata }) => metadata));
    for (const named of doubtful) if (named.namespace === nameOf(key).namespace) this.#addSoon(named, controller);
  }

  #onWorkload({ metadata, spec, status }: Workload, controller: Controller<ObjectName>): void {
    const isNewSpec = metadata.generation !== status?.observedGeneration;
    for (const migrator of this.#catalog.selecting(metadata.namespace ?? '', spec?.template?.metadata.labels)) {
      if (isNewSpec) void controller.add(migrator.metadata);
      else this.#addSoon(migrator.metadata, controller);
    }
  }

  #mayOpen({ namespace, releases, revision }: Gated): boolean {
    return releases.every(([name, release]) => {
      const migrator = this.migrators.peek({ namespace, name });
      return migrator === undefined || mayStart(migrator.status, release, revision);
    });
  }

  #onPod(pod: Pod, deleted: boolean, controller: Controller<ObjectName>): void {
    const { namespace = '', labels } = pod.metadata;
    if (!this.#catalog.has(namespace)) return;
    const job = labels?.['job-name'];
    if (job && OWN_JOB.test(job)) {
      const owner = this.#jobs.peek({ namespace, name: job }) ?? { namespace, name: job.replace(OWN_JOB, '') };
      if (this.migrators.peek(owner)) return void controller.add(owner);
    }
    for (const migrator of this.#catalog.selecting(namespace, labels))
      this.#onSelected(migrator, pod, deleted, controller);
  }

  #onSelected(migrator: Migrator, pod: Pod, deleted: boolean, controller: Controller<ObjectName>): void {
    const { metadata, status } = migrator;
    const { release, revision } = selectedPodOf(pod, migrator);
    const isCurrent = release === (status.release ?? status.lastSuccessfulMigration);
    const isSettled = progressOf(migrator)?.status === 'True' && postProgressOf(migrator)?.status !== 'False';
    const isNews = !mayStart(status, release, revision) && (!isCurrent || progressOf(migrator)?.status === 'True');
    if (!deleted && isNews) void controller.add(metadata);
    else if (deleted || !isCurrent || !isSettled) this.#addSoon(metadata, controller);
  }
}
