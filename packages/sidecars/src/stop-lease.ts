import * as z from 'zod';

const progressSchema = z.object({
  /** The index of the rule's action that is being tried. `since` is when that stage began. */
  stage: z.number(),
  since: z.number(),
  /** How many attempts were made before this stage began. */
  earlierAttempts: z.number(),
});
export type Progress = z.infer<typeof progressSchema>;

export const stopRecordSchema = z.object({
  pod: z.object({ namespace: z.string(), name: z.string(), uid: z.string() }),
  container: z.string(),
  containerID: z.string(),
  rule: z.string().optional(),
  attempts: z.number(),
  progress: progressSchema.optional(),
  /** Nobody starts another attempt before this time, in milliseconds since 1970. */
  heldUntil: z.number(),
  /** How it was last asked to stop. Absent when nothing could be run. */
  method: z.string().optional(),
  /** The container's preStop hook has already been run. */
  hookDone: z.boolean().optional(),
  /** Why the last attempt failed. */
  failure: z.string().optional(),
});

/** An exclusive claim to stop one run of one container, and the attempts made so far. */
export type StopLease = z.infer<typeof stopRecordSchema> & { resourceVersion?: string | undefined };
