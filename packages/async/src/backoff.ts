export interface Backoff {
  firstMs: number;
  maxMs: number;
}

/** The pause after the nth failure in a row, counted from 1. */
export function backoffMs({ firstMs, maxMs }: Backoff, failures: number): number {
  return Math.min(maxMs, firstMs * 2 ** (failures - 1));
}

/** Lengthens a delay by up to 25% at random, so that replicas do not all act at the same moment. */
export function jitter(ms: number): number {
  return ms * (1 + Math.random() / 4);
}
