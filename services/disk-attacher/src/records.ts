// What the attacher keeps on its node. A later version must be able to read it.
import * as z from 'zod';
import { FS_TYPES } from './file-systems.ts';

const useSchema = z.object({
  block: z.boolean(),
  /** If unset, the disk's existing file system is used, or ext4 for a blank disk. */
  fsType: z.enum(FS_TYPES).optional(),
  flags: z.array(z.string()),
  readOnly: z.boolean(),
});
export type Use = z.infer<typeof useSchema>;

const podSchema = z.object({ namespace: z.string(), name: z.string(), uid: z.string() });
export type PodIdentity = z.infer<typeof podSchema>;

const targetSchema = z.object({
  path: z.string(),
  readOnly: z.boolean(),
  /** The attachment whose device is mounted there. */
  session: z.string(),
  pod: podSchema.optional(),
});
export type Target = z.infer<typeof targetSchema>;

export const stagedSchema = z.object({
  uri: z.string(),
  stagingPath: z.string(),
  use: useSchema,
  /** Absent while a stage or an unstage is under way, or after one was interrupted. */
  ready: z
    .object({
      session: z.string(),
      fsType: z.enum(FS_TYPES).optional(),
      /** The size of the disk when its file system was last grown to fill it. */
      fittedBytes: z.number().optional(),
    })
    .optional(),
  claim: z.string().optional(),
  targets: z.array(targetSchema),
});
export type Staged = z.infer<typeof stagedSchema>;
