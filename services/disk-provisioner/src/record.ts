// What is stored of each disk. Records outlive every release, so fields are only ever added.
import * as z from 'zod';

/** The Secret that configures the account. Absent for an account from Resource Manager. */
const secretName = z.string().optional();

export const recordSchema = z.looseObject({
  /**
   * `pending`: the blob may exist, and is deleted if its claim goes first. `made`: the volume was created, and its
   * reclaim policy decides about the blob. `cancelled`: the blob must be deleted.
   */
  state: z.enum(['pending', 'made', 'cancelled']),
  volume: z.string(),
  /** Absent for an imported disk. */
  claim: z.object({ namespace: z.string(), name: z.string(), uid: z.string() }).optional(),
  account: z.string(),
  secretName,
  /** For an account that podtender creates. */
  managed: z.object({ kind: z.enum(['Shared', 'Dedicated']), sku: z.string(), location: z.string() }).optional(),
  /** Absent until the account is ready. Until then there can be no blob. */
  uri: z.string().optional(),
  sizeBytes: z.number(),
  /** The source claim, if the disk is a clone. */
  source: z
    .object({ name: z.string(), uid: z.string(), uri: z.string(), secretName, fsType: z.string().optional() })
    .optional(),
  /** Until this time, an abandoned create call may still reach Azure and leave a blob to delete. */
  sweepAfter: z.number().optional(),
  /** A growth has begun, and must be finished whatever becomes of the claim. */
  growing: z.boolean().optional(),
  /** The size to which a node is asked to grow the disk, and when that was first asked. */
  asked: z.object({ bytes: z.number(), at: z.number() }).optional(),
  sas: z.object({ renewAt: z.number(), expiresAt: z.number(), signer: z.string() }).optional(),
});
export type DiskRecord = z.infer<typeof recordSchema>;

export type ManagedAccount = NonNullable<DiskRecord['managed']>;

export type AccountRef = Pick<DiskRecord, 'account' | 'secretName'>;

export function sameKind(a: ManagedAccount | undefined, b: ManagedAccount | undefined): boolean {
  return a?.kind === b?.kind && a?.sku === b?.sku && a?.location === b?.location;
}
