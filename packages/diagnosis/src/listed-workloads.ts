import { PODS } from '@podtender/kube';
import { explanation, type Explanation } from './explanation.ts';
import type { Sources } from './finding.ts';
import type { WorkloadKind } from './kinds.ts';
import { controllerOf, podSchema, type Pod, type Workload } from './objects.ts';
import { once } from './reader.ts';
import { causesOf, isOwner } from './workloads.ts';

/** A key for the pod's workload. A Deployment's is derived from its ReplicaSet's name, since pods name only that. */
function ownerKeyOf({ metadata }: Pod): string | undefined {
  const owner = controllerOf(metadata);
  const hash = metadata.labels?.['pod-template-hash'];
  return owner?.kind === 'ReplicaSet' && hash
    ? `${metadata.namespace}/${owner.name.replace(`-${hash}`, '')}`
    : owner?.uid;
}

/** Explains workloads by the pods that have been read already, which saves a list for each. */
export class ListedWorkloads {
  readonly #byOwner = new Map<string | undefined, { pod: Pod; told: Explanation }[]>();
  readonly #failedPods = once(() => {
    const { reader } = this.sources;
    const keep = ({ metadata }: Pod): boolean => controllerOf(metadata)?.kind === 'Job';
    return reader.listIfAllowed(PODS, podSchema, {
      namespace: reader.namespace,
      fieldSelector: 'status.phase=Failed',
      keep,
    });
  });

  constructor(
    suspects: { pod: Pod; told: Explanation }[],
    private readonly sources: Sources,
  ) {
    for (const each of suspects)
      this.#byOwner.set(ownerKeyOf(each.pod), [...(this.#byOwner.get(ownerKeyOf(each.pod)) ?? []), each]);
  }

  suspectsOf(kind: WorkloadKind, { metadata: { namespace, name, uid } }: Workload): { pod: Pod; told: Explanation }[] {
    return this.#byOwner.get(kind === 'deployment' ? `${namespace}/${name}` : uid) ?? [];
  }

  async ownTrouble(kind: WorkloadKind, workload: Workload): Promise<Explanation> {
    const suspects = this.suspectsOf(kind, workload);
    const failed = workload.status.failed
      ? (await this.#failedPods('')).filter((pod) => isOwner(kind, workload, pod))
      : [];
    const pods = [...suspects.map(({ pod }) => pod), ...failed];
    const { own } = await causesOf({ kind, workload, pods, told: suspects.map(({ told }) => told) }, this.sources);
    return explanation(kind, workload.metadata, { findings: own, state: '' }, this.sources.now);
  }
}
