// What is stored of each disk. Records outlive every release, so fields are only ever added.
import * as z from 'zod';

/** Absent for an account of Resource Manager's. */
const secretName = z.string().optional();

export const recordSchema = z.looseObject({
  /**
   * `pending`: the blob may exist, and is deleted if its claim goes first. `made`: the volume exists or did, and alone
   * decides. `cancelled`: the blob must not exist.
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
  /** The claim that it is a clone of. */
  source: z
    .object({ name: z.string(), uid: z.string(), uri: z.string(), secretName, fsType: z.string().optional() })
    .optional(),
  /** Until this time, a create that was given up on may still land. */
  sweepAfter: z.number().optional(),
  /** A growth has begun, and must be finished whatever becomes of the claim. */
  growing: z.boolean().optional(),
  /** The size that a node is asked to give it, and since when. */
  asked: z.object({ bytes: z.number(), at: z.number() }).optional(),
  sas: z.object({ renewAt: z.number(), expiresAt: z.number(), signer: z.string() }).optional(),
});
export type DiskRecord = z.infer<typeof recordSchema>;

export type ManagedAccount = NonNullable<DiskRecord['managed']>;

export type AccountRef = Pick<DiskRecord, 'account' | 'secretName'>;

export function sameKind(a: ManagedAccount | undefined, b: ManagedAccount | undefined): boolean {
  return a?.kind === b?.kind && a?.sku === b?.sku && a?.location === b?.location;
}
