/** gRPC's names, since these end up as the answer to a CSI call. */
export const REFUSAL_CODES = [
  ...(['INVALID_ARGUMENT', 'NOT_FOUND', 'ALREADY_EXISTS', 'PERMISSION_DENIED', 'FAILED_PRECONDITION'] as const),
  ...(['ABORTED', 'OUT_OF_RANGE', 'INTERNAL', 'UNAVAILABLE'] as const),
] as const;
export type RefusalCode = (typeof REFUSAL_CODES)[number];

/** A failed request to a node's disk services. Users see the message in `kubectl describe pod`. */
export class Refusal extends Error {
  constructor(
    readonly code: RefusalCode,
    message: string,
  ) {
    super(message);
  }
}
