// From the causes to an answer about one object.
import { hasEnded } from '@podtender/contracts';
import { formatQuantity, podRequests } from '@podtender/kube';
import type { Cause } from './cause.ts';
import { inOrder, type Finding } from './finding.ts';
import type { Pod } from './objects.ts';
import { isStuck } from './stuck-after.ts';

export interface Explanation {
  /** In lower case. */
  kind: string;
  /** Empty for a cluster-scoped kind. */
  namespace: string;
  name: string;
  uid: string;
  stuck: boolean;
  since: string | null;
  /** The cause of the root finding. */
  cause: Cause | undefined;
  /** Describes the object's state when nothing blocks it. */
  state: string | undefined;
  /** The resources that its blocked pods reserve on their nodes. */
  held: Held;
  findings: Finding[];
}

export type Held = Record<'cpu' | 'memory' | 'gpu', string>;

const GPU = /\/(v?gpu(\.shared)?|mig-.+|i915|xe)$/;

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

/** The root finding, which is reported first. */
export function rootOf(findings: Finding[], now: number): Finding | undefined {
  const causes = findings.filter(({ link }) => !link);
  return causes.find(({ final }) => final) ?? causes.find((each) => isStuck(each, now)) ?? causes[0] ?? findings[0];
}

function verdictOf(findings: Finding[], now: number): Pick<Explanation, 'stuck' | 'since' | 'cause'> {
  const lasting = findings.filter((each) => isStuck(each, now));
  const stuck = lasting.length > 0;
  const since = inOrder((stuck ? lasting : findings).map((each) => each.since))[0] ?? null;
  return { stuck, since, cause: rootOf(findings, now)?.cause };
}

export function explanation(
  kind: string,
  { namespace = '', name, uid = '' }: { namespace?: string | undefined; name: string; uid?: string },
  { findings, state, pods = [] }: { findings: Finding[]; state: string; pods?: Pod[] },
  now: number,
): Explanation {
  const held = heldBy(findings.length > 0 ? pods : []);
  const own = { state: findings.length > 0 ? undefined : state, held, findings };
  return { kind, namespace, name, uid, ...verdictOf(findings, now), ...own };
}

export function withFindings(told: Explanation, findings: Finding[], now: number): Explanation {
  return { ...told, ...verdictOf(findings, now), findings };
}

/** Pods with the same cause are reported once, using the one that has waited longest. */
export function merged(pods: Explanation[]): Finding[] {
  const groups = new Map<string, Finding & { pods: string[] }>();
  for (const { name, uid, findings } of pods.toSorted((a, b) => (a.since ?? '').localeCompare(b.since ?? ''))) {
    for (const finding of findings) {
      // Ignore names, counts and IP addresses, which differ from pod to pod.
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

/** Prefixes another object's findings, to include them in the explanation of an object that waits for it. */
export function inside(label: string, { uid, findings }: Pick<Explanation, 'uid' | 'findings'>): Finding[] {
  return findings.map(({ why, summary, involves = [], ...finding }) => ({
    ...finding,
    why: `In ${label}: ${why}`,
    summary: summary && `In ${label}: ${summary}`,
    involves: [...involves, uid],
  }));
}
