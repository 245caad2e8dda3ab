// From the causes to an answer about one object.
import { hasEnded } from '@podtender/contracts';
import { formatQuantity, podRequests } from '@podtender/kube';
import { inOrder, type Finding } from './finding.ts';
import type { Kind } from './kinds.ts';
import type { Pod } from './objects.ts';

export interface Explanation {
  kind: Kind;
  /** Empty for a kind that has none. */
  namespace: string;
  name: string;
  uid: string;
  stuck: boolean;
  since: string | null;
  /** How it is, when nothing holds it. */
  state: string | undefined;
  /** What its held pods have reserved on their nodes. */
  held: Held;
  findings: Finding[];
}

export type Held = Record<'cpu' | 'memory' | 'gpu', string>;

/** How long a step that all objects go through may take before it counts as stuck. */
const PATIENCE_MS = 120_000;
const GPU = /\/(v?gpu(\.shared)?|mig-.+|i915|xe)$/;

export function isStuck({ passing, since }: Finding, now: number): boolean {
  return !passing || now - Date.parse(since ?? '') > PATIENCE_MS;
}

export function heldBy(pods: Pod[]): Held {
  const placed = pods.filter((pod) => pod.spec.nodeName && !hasEnded(pod));
  const amounts = placed.flatMap(({ spec, status }) => [...podRequests(spec, status)]);
  const total = (name: string, fits = (resource: string): boolean => resource === name): string =>
    formatQuantity(
      name,
      amounts.reduce((sum, [resource, amount]) => (fits(resource) ? sum + amount : sum), 0n),
    );
  return { cpu: total('cpu'), memory: total('memory'), gpu: total('gpu', (resource) => GPU.test(resource)) };
}

export function explanation(
  kind: Kind,
  { namespace = '', name, uid }: { namespace?: string | undefined; name: string; uid: string },
  { findings, state, pods = [] }: { findings: Finding[]; state: string; pods?: Pod[] },
  now: number,
): Explanation {
  const lasting = findings.filter((each) => isStuck(each, now));
  const stuck = lasting.length > 0;
  const since = inOrder((stuck ? lasting : findings).map((each) => each.since))[0] ?? null;
  const held = heldBy(findings.length > 0 ? pods : []);
  return { kind, namespace, name, uid, stuck, since, state: findings.length > 0 ? undefined : state, held, findings };
}

/** Pods that are held alike are told of once, by the example of the one that has waited longest. */
export function merged(pods: Explanation[]): Finding[] {
  const groups = new Map<string, Finding & { pods: string[] }>();
  for (const { name, uid, findings } of pods.toSorted((a, b) => (a.since ?? '').localeCompare(b.since ?? ''))) {
    for (const finding of findings) {
      // Each pod has its own counts and addresses.
      const why = finding.why
        .replaceAll(name, '')
        .replaceAll(uid, '')
        .replace(/\d+ times?|\d+(\.\d+){3}/g, '');
      const key = `${finding.cause} ${why}`;
      const group = groups.get(key) ?? { ...finding, involves: [...(finding.involves ?? []), uid], pods: [] };
      group.pods.push(name);
      group.final ||= finding.final;
      groups.set(key, group);
    }
  }
  return [...groups.values()];
}

/** What holds another object, as a part of the answer about one that waits for it. */
export function inside(label: string, { uid, findings }: Explanation): Finding[] {
  return findings.map(({ why, involves = [], ...finding }) => ({
    ...finding,
    why: `In ${label}: ${why}`,
    involves: [...involves, uid],
  }));
}
