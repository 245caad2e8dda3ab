import type { Explanation } from '../explanation.ts';
import type { Finding } from '../finding.ts';

export interface Verdict {
  /** Changes when the object is replaced, or gets another template. Scaling leaves it. */
  identity: string;
  outcome: 'done' | 'waiting' | 'failed';
  /** Of this generation's pods alone. */
  explanation: Explanation;
  /** When the last of its pods became ready or was restarted, in milliseconds since 1970. */
  readySince?: number | undefined;
}

/** What counts as done. */
export interface Goal {
  /** `post` adds the post steps of a workload's Migrators. */
  until: 'rollout' | 'post' | 'old-pods-gone';
  /** Pods that are replaced only when someone deletes them need only be available. */
  acceptsOnDelete?: boolean;
}

export function outcomeOf(findings: Finding[], otherwise: Verdict['outcome']): Verdict['outcome'] {
  if (findings.length === 0) return otherwise;
  return findings.some(({ final }) => final) ? 'failed' : 'waiting';
}
