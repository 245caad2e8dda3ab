// Where a Job's pod may run.
import { parseSelector, selectorText } from '@podtender/kube';
import type { PodTerm, Template } from './template.ts';

type Affinity = NonNullable<Template['spec']['affinity']>;

const REQUIRED = 'requiredDuringSchedulingIgnoredDuringExecution';
const PREFERRED = 'preferredDuringSchedulingIgnoredDuringExecution';
export const STATEFUL_POD = 'statefulset.kubernetes.io/pod-name';

/** Terms about the replicas themselves go: the Job is none, and they may fill every node or be on none yet. */
function aboutOthers(terms: Affinity['podAffinity'], { metadata }: Template): Affinity['podAffinity'] {
  const keep = ({ labelSelector, matchLabelKeys, mismatchLabelKeys }: PodTerm): boolean =>
    !matchLabelKeys && !mismatchLabelKeys && !parseSelector(selectorText(labelSelector ?? {}))(metadata.labels);
  const required = terms?.[REQUIRED]?.filter(keep);
  const preferred = terms?.[PREFERRED]?.filter(({ podAffinityTerm }) => keep(podAffinityTerm));
  return required?.length || preferred?.length ? { [REQUIRED]: required, [PREFERRED]: preferred } : undefined;
}

/**
 * What the Job mounts. `attached` is a ReadWriteOnce claim, which is on the node of `live`, and `ofItsOwn` a claim of that
 * StatefulSet's pod alone.
 */
export type Storage = 'none' | 'shared' | 'attached' | 'ofItsOwn';

/** Where the pod is that the Job shares claims with. Undefined if it has none. */
export function placementOf({ metadata, spec }: Template): string | undefined {
  if (!spec.volumes?.some(({ persistentVolumeClaim }) => persistentVolumeClaim)) return undefined;
  return [metadata.labels?.[STATEFUL_POD], spec.schedulingGates?.length ? 'gated' : spec.nodeName].join('@');
}

/** A pod that is on a node has its claims attached there, whether it serves or waits. */
export function affinityOf(model: Template, live: Template, storage: Storage): Affinity | undefined {
  const given = model.spec.affinity;
  const affinity: Affinity = {
    ...given,
    podAffinity: aboutOthers(given?.podAffinity, live),
    podAntiAffinity: aboutOthers(given?.podAntiAffinity, live),
  };
  const { nodeName, schedulingGates } = live.spec;
  const name = live.metadata.labels?.[STATEFUL_POD];
  const onItsNode = { matchFields: [{ key: 'metadata.name', operator: 'In', values: [nodeName] }] };
  if (storage === 'ofItsOwn' && name !== undefined && !schedulingGates?.length) {
    const term = { topologyKey: 'kubernetes.io/hostname', labelSelector: { matchLabels: { [STATEFUL_POD]: name } } };
    affinity.podAffinity = { [REQUIRED]: [term] };
  } else if (storage === 'attached' && nodeName) {
    affinity.nodeAffinity = { [REQUIRED]: { nodeSelectorTerms: [onItsNode] } };
  } else if (storage !== 'none' && nodeName) {
    affinity.nodeAffinity = { ...given?.nodeAffinity, [PREFERRED]: [{ weight: 100, preference: onItsNode }] };
  }
  return Object.values(affinity).some(Boolean) ? affinity : undefined;
}
