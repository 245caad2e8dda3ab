import { RetryLater } from '@podtender/async';
import * as z from 'zod';

export const statusSchema = z.object({
  status: z.string().optional(),
  code: z.number().optional(),
  reason: z.string().optional(),
  message: z.string().optional(),
  details: z
    .object({
      causes: z.array(z.object({ reason: z.string().optional(), message: z.string().optional() })).optional(),
      retryAfterSeconds: z.number().optional(),
    })
    .optional(),
});
export type Status = z.infer<typeof statusSchema>;

const MAX_QUOTED = 300;

/** Reads a Status; text from a proxy in between becomes its message. */
export function parseStatus(text: string): Status {
  try {
    return statusSchema.parse(JSON.parse(text));
  } catch {
    return { message: text.slice(0, MAX_QUOTED).trim() };
  }
}

/** An error response from the API server. */
export class ApiError extends RetryLater {
  constructor(
    readonly code: number,
    readonly status: Status,
    retryAfterSeconds = status.details?.retryAfterSeconds ?? 0,
  ) {
    super(`the API server answered ${code}${status.message ? `: ${status.message}` : ''}`, retryAfterSeconds * 1000);
  }
}

export function isApiError(error: unknown, ...codes: number[]): error is ApiError {
  return error instanceof ApiError && codes.includes(error.code);
}

/** Returns undefined if the call fails with one of these HTTP status codes. */
export async function unless<T>(call: Promise<T>, ...codes: number[]): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    if (isApiError(error, ...codes)) return undefined;
    throw error;
  }
}

/** The server will not go on from this resourceVersion or continue token: it is too old, or in the future. */
export function isPositionRefused(error: unknown): boolean {
  if (isApiError(error, 410)) return true;
  const causes = isApiError(error, 504) ? error.status.details?.causes : undefined;
  return causes?.some((cause) => cause.reason === 'ResourceVersionTooLarge') ?? false;
}
