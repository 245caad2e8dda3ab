// What is kept only of the few pods of which it says something.
import { under, type Occasional } from './paths.ts';

type Requests = Record<string, string> | undefined;
type Resourced = { name?: string; resources?: { requests?: Requests }; allocatedResources?: Requests };
type Status = Resourced & { ready?: boolean; restartCount?: number };

/** As the API server sends one. It is looked at for every pod, so it is not parsed. */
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

/** What the kubelet has given a pod, while that is not what its spec asks for. */
const RESIZED: Occasional = {
  fields: [...ofStatuses('resources.requests', 'allocatedResources'), ...CONDITIONS],
  when: ({ spec, status }: RawPod) =>
    differs(spec?.containers, status?.containerStatuses) ||
    differs(spec?.initContainers, status?.initContainerStatuses),
};

/** The scheduler has refused it, or a readiness gate or its node keeps it from being Ready. Its containers show neither. */
const HELD_BY_CONDITION: Occasional = {
  fields: CONDITIONS,
  when({ status: { phase, conditions = [], containerStatuses = [] } = {} }: RawPod) {
    const type = phase === 'Running' && containerStatuses.every(({ ready }) => ready) ? 'Ready' : 'PodScheduled';
    return conditions.some((each) => each.type === type && each.status !== 'True');
  },
};

/** The length of the last run says when a crash loop counts as over. */
const RESTARTED: Occasional = {
  fields: ofStatuses('lastState.terminated.startedAt', 'lastState.terminated.finishedAt'),
  when: ({ status }: RawPod) =>
    [status?.containerStatuses, status?.initContainerStatuses].some((all) =>
      all?.some(({ restartCount }) => restartCount),
    ),
};

export const OCCASIONAL_POD_FIELDS: Occasional[] = [RESIZED, HELD_BY_CONDITION, RESTARTED];
