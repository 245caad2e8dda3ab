import { parseQuantity } from './quantity.ts';

type Quantities = Record<string, string>;

interface Requesting {
  restartPolicy?: string | undefined;
  resources?: { requests?: Quantities | undefined } | undefined;
}

export interface RequestingPod extends Requesting {
  containers: Requesting[];
  initContainers?: Requesting[] | undefined;
  overhead?: Quantities | undefined;
}

/** Thousandths of each resource. */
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

/** What the scheduler sets aside for a pod: its containers or its hungriest init step, and the pod's own overhead. */
export function podRequests({ containers, initContainers = [], resources, overhead }: RequestingPod): Amounts {
  let sidecars: Amounts = new Map();
  let starting: Amounts = new Map();
  for (const container of initContainers) {
    const step = sum(sidecars, amountsOf(container.resources?.requests));
    if (container.restartPolicy === 'Always') sidecars = step;
    starting = larger(starting, step);
  }
  const running = containers.reduce(
    (total, container) => sum(total, amountsOf(container.resources?.requests)),
    sidecars,
  );
  const requested = new Map([...larger(running, starting), ...amountsOf(resources?.requests)]);
  return sum(requested, amountsOf(overhead));
}
