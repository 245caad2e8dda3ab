import { under, type AllowList } from './paths.ts';

type Requests = Record<string, string> | undefined;
type Resourced = { name?: string; resources?: { requests?: Requests }; allocatedResources?: Requests };

/** As the API server sends one. It is looked at for every pod, so it is not parsed. */
interface RawPod {
  spec?: { containers?: Resourced[]; initContainers?: Resourced[] };
  status?: { containerStatuses?: Resourced[]; initContainerStatuses?: Resourced[] };
}

function differs(containers: Resourced[] = [], statuses: Resourced[] = []): boolean {
  return statuses.some(({ name, resources, allocatedResources }) => {
    const wanted = resources && containers.find((each) => each.name === name)?.resources?.requests;
    const isOther = (given: Requests): boolean =>
      given !== undefined && (given.cpu !== wanted?.cpu || given.memory !== wanted?.memory);
    return resources !== undefined && (isOther(resources.requests ?? {}) || isOther(allocatedResources));
  });
}

/** What the kubelet has given a pod, while that is not what its spec asks for. */
export const RESIZE: AllowList['occasional'] = {
  fields: [
    ...['containerStatuses', 'initContainerStatuses'].flatMap((list) =>
      under(`status.${list}`, 'resources.requests', 'allocatedResources'),
    ),
    ...under('status.conditions', 'type', 'status', 'reason'),
  ],
  when: ({ spec, status }: RawPod) =>
    differs(spec?.containers, status?.containerStatuses) ||
    differs(spec?.initContainers, status?.initContainerStatuses),
};
