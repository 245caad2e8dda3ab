import { parseQuantity } from './quantity.ts';

type Quantities = Record<string, string>;

interface Requesting {
  name?: string | undefined;
  restartPolicy?: string | undefined;
  resources?: { requests?: Quantities | undefined } | undefined;
}

export interface RequestingPod extends Requesting {
  containers: Requesting[];
  initContainers?: Requesting[] | undefined;
  overhead?: Quantities | undefined;
}

interface Allocation {
  name?: string | undefined;
  resources?: { requests?: Quantities | undefined } | undefined;
  allocatedResources?: Quantities | undefined;
}

/** What the kubelet has given a pod, which differs from its spec while it is resized in place. */
export interface Allocations {
  containerStatuses?: Allocation[] | undefined;
  initContainerStatuses?: Allocation[] | undefined;
  conditions?: { type?: string | undefined; reason?: string | undefined }[] | undefined;
}

/** Each resource's amount, in thousandths of its unit. */
export type Amounts = ReadonlyMap<string, bigint>;

function amountsOf(quantities: Quantities = {}): Amounts {
  return new Map(Object.entries(quantities).map(([resource, text]) => [resource, parseQuantity(text) ?? 0n]));
}

function combine(a: Amounts, b: Amounts, operation: (x: bigint, y: bigint) => bigint): Amounts {
  return new Map([
    ...a,
    ...[...b].map(([resource, amount]) => [resource, operation(a.get(resource) ?? 0n, amount)] as const),
  ]);
}

const sum = (a: Amounts, b: Amounts): Amounts => combine(a, b, (x, y) => x + y);
const larger = (a: Amounts, b: Amounts): Amounts => combine(a, b, (x, y) => (x > y ? x : y));

function requestsOf({ name, resources }: Requesting, status: Allocations): Amounts {
  const { containerStatuses = [], initContainerStatuses = [], conditions = [] } = status;
  const wanted = amountsOf(resources?.requests);
  const own = [...containerStatuses, ...initContainerStatuses].find((each) => each.name === name);
  if (!own?.resources) return wanted;
  const given = larger(amountsOf(own.resources.requests), amountsOf(own.allocatedResources));
  const neverFits = conditions.some(({ type, reason }) => type === 'PodResizePending' && reason === 'Infeasible');
  return neverFits ? given : larger(wanted, given);
}

/** What the scheduler reserves for a pod: its containers or its largest init step, plus the pod's overhead. */
export function podRequests(
  { containers, initContainers = [], resources, overhead }: RequestingPod,
  status: Allocations = {},
): Amounts {
  let sidecars: Amounts = new Map();
  let starting: Amounts = new Map();
  for (const container of initContainers) {
    const isSidecar = container.restartPolicy === 'Always';
    const step = sum(sidecars, requestsOf(container, isSidecar ? status : {}));
    if (isSidecar) sidecars = step;
    starting = larger(starting, step);
  }
  const running = containers.reduce((total, container) => sum(total, requestsOf(container, status)), sidecars);
  const requested = new Map([...larger(running, starting), ...amountsOf(resources?.requests)]);
  return sum(requested, amountsOf(overhead));
}
