// A Premium page blob's tier sets its price and its speed, and limits its size.
import { GIB } from './vhd.ts';

const TIER_GIB = { P4: 32, P6: 64, P10: 128, P15: 256, P20: 512, P30: 1024, P40: 2048, P50: 4096, P60: 8192 };

function tiersHolding(blobBytes: number): string[] {
  return Object.entries(TIER_GIB).flatMap(([tier, gib]) => (blobBytes <= gib * GIB ? tier : []));
}

/** Azure infers a tier from a blob's size, but never one below P10, so only P4 and P6 are set explicitly. */
export function tierToCreate(blobBytes: number): string | undefined {
  return blobBytes <= TIER_GIB.P6 * GIB ? tiersHolding(blobBytes)[0] : undefined;
}

/** The tier that a blob must get before it can have this size. `tier` is the one that was set on it, if any. */
export function tierToGrow(tier: string | undefined, blobBytes: number): string | undefined {
  const holding = tiersHolding(blobBytes);
  return tier !== undefined && Object.hasOwn(TIER_GIB, tier) && !holding.includes(tier) ? holding[0] : undefined;
}
