// Pod fields that are kept only for the few pods where they matter.
import { under, type Occasional } from './paths.ts';

type Requests = Record<string, string> | undefined;
type Resourced = { name?: string; resources?: { requests?: Requests }; allocatedResources?: Requests };
type Status = Resourced & { ready?: boolean; restartCount?: number };

/** A pod as the API server sends it. Not validated, because this runs for every pod. */
interface RawPod {
  spec?: { containers?: Resourced[]; initContainers?: Resourced[] };
  status?: {
    phase?: string;
    conditions?: { type?: string; status?: string }[];
    containerStatuses?: Status[];
    initContainerStatuses?: Status[];
  };
}

const ofStatuses = (...fields: string[]): string[] =>
  ['containerStatuses', 'initContainerStatuses'].flatMap((list) => under(`status.${list}`, ...fields));
const CONDITIONS = under('status.conditions', 'type', 'status', 'reason');

function differs(containers: Resourced[] = [], statuses: Resourced[] = []): boolean {
  return statuses.some(({ name, resources, allocatedResources }) => {
    const wanted = resources && containers.find((each) => each.name === name)?.resources?.requests;
    const isOther = (given: Requests): boolean =>
      given !== undefined && (given.cpu !== wanted?.cpu || given.memory !== wanted?.memory);
    return resources !== undefined && (isOther(resources.requests ?? {}) || isOther(allocatedResources));
  });
}

/** The resources that the kubelet has allocated, while they differ from the spec (an in-place resize). */
const RESIZED: Occasional = {
  fields: [...ofStatuses('resources.requests', 'allocatedResources'), ...CONDITIONS],
  when: ({ spec, status }: RawPod) =>
    differs(spec?.containers, status?.containerStatuses) ||
    differs(spec?.initContainers, status?.initContainerStatuses),
};

/** The conditions of a pod that is not scheduled, or is not Ready although all of its containers are. */
const HELD_BY_CONDITION: Occasional = {
  fields: CONDITIONS,
  when({ status: { phase, conditions = [], containerStatuses = [] } = {} }: RawPod) {
    const type = phase === 'Running' && containerStatuses.every(({ ready }) => ready) ? 'Ready' : 'PodScheduled';
    return conditions.some((each) => each.type === type && each.status !== 'True');
  },
};

/** The times of a restarted container's last run, whose length decides when a crash loop counts as over. */
const RESTARTED: Occasional = {
  fields: ofStatuses('lastState.terminated.startedAt', 'lastState.terminated.finishedAt'),
  when: ({ status }: RawPod) =>
    [status?.containerStatuses, status?.initContainerStatuses].some((all) =>
      all?.some(({ restartCount }) => restartCount),
    ),
};

export const OCCASIONAL_POD_FIELDS: Occasional[] = [RESIZED, HELD_BY_CONDITION, RESTARTED];
