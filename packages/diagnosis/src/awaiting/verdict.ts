import type { Explanation } from '../explanation.ts';
import type { Finding } from '../finding.ts';

export interface Verdict {
  /** Changes when the object is recreated or gets another template, but not when it is scaled. */
  identity: string;
  outcome: 'done' | 'waiting' | 'failed';
  /** Covers only the pods of this generation. */
  explanation: Explanation;
  /** When the last of its pods became ready or was restarted, in milliseconds since 1970. */
  readySince?: number | undefined;
}

/** What counts as done. */
export interface Goal {
  /** `post` adds the post steps of a workload's Migrators. */
  until: 'rollout' | 'post' | 'old-pods-gone';
  /** With the OnDelete strategy, available pods are enough, even if they have the old template. */
  acceptsOnDelete?: boolean;
}

export function outcomeOf(findings: Finding[], otherwise: Verdict['outcome']): Verdict['outcome'] {
  if (findings.length === 0) return otherwise;
  return findings.some(({ final }) => final) ? 'failed' : 'waiting';
}
