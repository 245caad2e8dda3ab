// Where a Job's pod may run.
import { parseSelector, selectorText } from '@podtender/kube';
import type { PodTerm, Template } from './template.ts';

type Affinity = NonNullable<Template['spec']['affinity']>;

const REQUIRED = 'requiredDuringSchedulingIgnoredDuringExecution';
const PREFERRED = 'preferredDuringSchedulingIgnoredDuringExecution';
export const STATEFUL_POD = 'statefulset.kubernetes.io/pod-name';

/** Drops affinity terms about the replicas: the Job's pod is no replica, and they may fill every node or be on none. */
function aboutOthers(terms: Affinity['podAffinity'], { metadata }: Template): Affinity['podAffinity'] {
  const keep = ({ labelSelector, matchLabelKeys, mismatchLabelKeys }: PodTerm): boolean =>
    !matchLabelKeys && !mismatchLabelKeys && !parseSelector(selectorText(labelSelector ?? {}))(metadata.labels);
  const required = terms?.[REQUIRED]?.filter(keep);
  const preferred = terms?.[PREFERRED]?.filter(({ podAffinityTerm }) => keep(podAffinityTerm));
  return required?.length || preferred?.length ? { [REQUIRED]: required, [PREFERRED]: preferred } : undefined;
}

/**
 * What the Job mounts. `attached` is a ReadWriteOnce claim on the model pod's node; `ofItsOwn` is a claim that belongs
 * to one StatefulSet pod; `shared` is any other claim, or a hostPath.
 */
export type Storage = 'none' | 'shared' | 'attached' | 'ofItsOwn';

/** Identifies the model pod's location, so that a move is noticed. Undefined if the pod has no claims. */
export function placementOf({ metadata, spec }: Template): string | undefined {
  if (!spec.volumes?.some(({ persistentVolumeClaim }) => persistentVolumeClaim)) return undefined;
  return [metadata.labels?.[STATEFUL_POD], spec.schedulingGates?.length ? 'gated' : spec.nodeName].join('@');
}

/** The Job's affinity, which steers it to the node where the model pod's claims are attached, even a held pod's. */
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
