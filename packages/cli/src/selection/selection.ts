// The objects that `explain` and `wait` are asked about.
import { explanation, type AnyTarget, type Explanation, type Finding } from '@podtender/diagnosis';
import type { KubeReads } from '@podtender/kube';

export interface Member {
  target: AnyTarget;
  /**
   * What the object's absence means: an `error` if the user named it, a `fault` if it is part of a release, and no
   * problem if it is a hook that has `succeeded`.
   */
  ifAbsent: 'error' | 'fault' | 'succeeded';
}

export interface Members {
  members: Member[];
  /** Explanations that need no read: Helm's own status, and what could not be parsed or resolved. */
  given: Explanation[];
  /** Since when Helm has been at work on the release, in milliseconds since 1970. Undefined unless it still is. */
  applyingSince?: number | undefined;
}

/** Returns the current members, which for a Helm release may change from one call to the next. */
export type Selection = (reads: KubeReads) => Promise<Members>;

const MAX_MEMBERS = 5000;

export function checkCount(count: number): void {
  if (count > MAX_MEMBERS) throw new Error(`that is ${count} objects, and the limit is ${MAX_MEMBERS}; name fewer`);
}

export function labelOf({ kind, name }: { kind: string; name: string }): string {
  return `${kind}/${name}`;
}

export function keyOf(object: { kind: string; name: string; namespace?: string | undefined }): string {
  return `${object.namespace ?? ''} ${labelOf(object)}`;
}

export function withFinding(
  object: { kind: string; name: string; namespace?: string | undefined },
  finding: Omit<Finding, 'concerns'>,
): Explanation {
  return explanation(
    object.kind,
    object,
    { findings: [{ concerns: 'kubernetes', ...finding }], state: '' },
    Date.now(),
  );
}

/** For a member that is not in the cluster. */
export function absence({ target, ifAbsent }: Member, { applyingSince }: Members): Explanation {
  if (ifAbsent === 'succeeded')
    return explanation(
      target.kind,
      target,
      { findings: [], state: 'it has succeeded, and has been deleted' },
      Date.now(),
    );
  const place = target.namespace ? `the namespace ${target.namespace}` : 'the cluster';
  const why = `${labelOf(target)} is not in ${place}.`;
  if (applyingSince !== undefined)
    return withFinding(target, {
      cause: 'not-found',
      why: `${why} Helm has yet to apply it.`,
      next: [],
      passing: true,
    });
  const next = ['It was never applied, or has been deleted. Apply it, or give the namespace that it is in with -n.'];
  return withFinding(target, { cause: 'not-found', why, next });
}
