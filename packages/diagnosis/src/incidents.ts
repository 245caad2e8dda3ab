// From what is stuck to incidents: one for each root cause in each workload, however many pods it holds.
import type { Explanation } from './explanation.ts';
import type { Finding, Sources } from './finding.ts';
import { ownerOf, type Owner } from './owners.ts';
import { isStuck } from './stuck-after.ts';
import { fewAtATime } from './reader.ts';
import type { StuckObjects } from './stuck.ts';
import { FAILURE_MS } from './suspects.ts';

export interface Incident extends Owner, Pick<Finding, 'cause' | 'concerns' | 'why' | 'next' | 'since'> {
  /** Empty for a cluster-scoped kind. */
  namespace: string;
  /** How many pods the incident blocks. */
  pods: number;
  /** One of the affected objects, as KIND/NAME for `explain`. */
  example: string;
}

function isOwnCause({ kind }: Explanation, finding: Finding, now: number): boolean {
  const { cause, link, since, pods, involves } = finding;
  // A node's or a namespace's finding about a pod or a claim belongs to the incident of that object's workload.
  const belongsElsewhere =
    (kind === 'node' || kind === 'namespace') && cause !== 'drain-blocked' && Boolean(pods ?? involves);
  const isOld = cause === 'job-failed' && now - Date.parse(since ?? '') >= FAILURE_MS;
  return !link && !belongsElsewhere && !isOld && isStuck(finding, now);
}

/** An object that is not healthy, and the workload that a person would name for it. */
export interface Owned {
  told: Explanation;
  owner: Owner;
}

export function withOwners({ items, waiting, suspects }: StuckObjects, sources: Sources): Promise<Owned[]> {
  return fewAtATime([...items, ...waiting], async (told) => {
    const { kind, name, uid } = told;
    const metadata = suspects.get(uid);
    return { told, owner: (metadata && (await ownerOf(metadata, sources))) ?? { kind, name, uid } };
  });
}

export function incidentsOf(items: Owned[], now: number): Incident[] {
  const incidents = new Map<string, Incident & { held: Set<string> }>();
  // A claim that a pod waits for, or a migration's pod, gets no incident of its own: the blocked workload has it.
  const toldElsewhere = new Set(
    items.flatMap(({ told: { uid, findings } }) =>
      findings
        .flatMap((each) => (isStuck(each, now) && !each.link ? (each.involves ?? []) : []))
        .filter((each) => each !== uid),
    ),
  );
  for (const { told: item, owner } of items) {
    const { kind, namespace, name, uid } = item;
    if (toldElsewhere.has(uid)) continue;
    for (const finding of item.findings.filter((each) => isOwnCause(item, each, now))) {
      const { cause, concerns, why, next, since, pods = kind === 'pod' ? [name] : [] } = finding;
      const key = `${namespace} ${owner.kind} ${owner.name} ${cause}`;
      const incident = incidents.get(key) ?? {
        ...owner,
        namespace,
        cause,
        concerns,
        why,
        next,
        since,
        pods: 0,
        example: `${kind}/${name}`,
        held: new Set(),
      };
      for (const pod of pods) incident.held.add(pod);
      incidents.set(key, incident);
    }
  }
  return [...incidents.values()].map(({ held, ...incident }) => ({ ...incident, pods: held.size }));
}
