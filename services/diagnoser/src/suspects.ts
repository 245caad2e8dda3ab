// Where something may be stuck, by the bus. The API server is then asked about those namespaces alone.
import { claimSchema, CLAIMS, kubeObjectSchema, MIGRATORS, podSchema, type KubeObject } from '@podtender/contracts';
import {
  claimLooksWell,
  cronJobSchema,
  dueAt,
  migratorLooksWell,
  suspectUntil,
  TYPES,
  WORKLOAD_KINDS,
  workloadLooksWell,
  workloadSchema,
  type Kind,
} from '@podtender/diagnosis';
import { migratorSchema } from '@podtender/migrations';
import type { Manager, View } from '@podtender/runtime';
import type * as z from 'zod';

export function resourceOf(kind: Kind): string {
  const { plural, apiVersion } = TYPES[kind];
  return apiVersion.includes('/') ? `${plural}.${apiVersion.split('/')[0] ?? ''}` : plural;
}

/** A ReplicaSet is left to its Deployment, and to the slow scan: a cluster has ten of them for each. */
const WATCHED = WORKLOAD_KINDS.filter((kind) => !kind.startsWith('replica'));
export const READS: string[] = ['pods', ...WATCHED.map(resourceOf), resourceOf('cronjob'), CLAIMS, MIGRATORS];

/** It is worth a look between these times, in milliseconds since 1970. */
interface Suspect {
  namespace: string;
  name: string;
  from: number;
  until: number;
}

export class Suspects {
  readonly #pods: View<KubeObject, Suspect>;
  readonly #views: View<KubeObject, Suspect>[];

  constructor(manager: Manager) {
    const view = <O extends KubeObject>(
      resource: string,
      schema: z.ZodType<O>,
      when: (object: O) => Partial<Suspect> | boolean,
    ): View<KubeObject, Suspect> =>
      manager.view<KubeObject, Suspect>({
        resource,
        schema: kubeObjectSchema,
        select(object) {
          const { data } = schema.safeParse(object);
          const times = data ? when(data) : true;
          const { namespace = '', name } = object.metadata;
          const suspect = { namespace, name, from: 0, until: Infinity, ...(typeof times === 'object' && times) };
          return times && suspect.until > Date.now() && suspect.from < Infinity ? suspect : undefined;
        },
      });
    this.#pods = view('pods', podSchema, (pod) => ({ until: suspectUntil(pod) }));
    this.#views = [
      this.#pods,
      ...WATCHED.map((kind) =>
        view(resourceOf(kind), workloadSchema, (workload) => !workloadLooksWell(kind, workload)),
      ),
      view(resourceOf('cronjob'), cronJobSchema, (cronJob) => !cronJob.spec.suspend && { from: dueAt(cronJob) }),
      view(CLAIMS, claimSchema, (claim) => !claimLooksWell(claim)),
      view(MIGRATORS, migratorSchema, (migrator) => !migratorLooksWell(migrator)),
    ];
  }

  get isFresh(): boolean {
    return this.#pods.whyStale() === undefined;
  }

  namespaces(): string[] {
    return [...new Set(this.#views.flatMap((view) => current(view).map(({ namespace }) => namespace)))];
  }

  podsIn(namespace: string): string[] {
    return current(this.#pods).flatMap((pod) => (pod.namespace === namespace ? pod.name : []));
  }
}

function current(view: View<KubeObject, Suspect>): Suspect[] {
  const now = Date.now();
  return view.lastKnown().filter(({ from, until }) => from <= now && now < until);
}
