// Which account of the shared pool gets a disk.
import { isPremium } from './parameters.ts';

export interface PoolLimits {
  disksPerAccount: number;
  /** The limit for all SKUs together. */
  maxAccounts: number;
  /** The pool grows when a SKU's accounts would be fuller than this. */
  growAbovePercent: number;
}

export interface Occupancy {
  account: string;
  disks: number;
  bytes: number;
}

export interface Pool {
  /** The accounts with the requested SKU and location. */
  matching: Occupancy[];
  /** The number of accounts in the pool, of any SKU and location. */
  accounts: number;
}

const MAX_PREMIUM_ACCOUNT_BYTES = 35e12;

export type Placement = { account: string } | 'new' | 'full';

export function place(
  { matching, accounts }: Pool,
  disk: { sku: string; sizeBytes: number },
  limits: PoolLimits,
): Placement {
  const hasRoom = ({ disks, bytes }: Occupancy): boolean =>
    disks < limits.disksPerAccount && (!isPremium(disk.sku) || bytes + disk.sizeBytes <= MAX_PREMIUM_ACCOUNT_BYTES);
  const [emptiest] = matching.filter(hasRoom).sort((a, b) => a.disks - b.disks || (a.account < b.account ? -1 : 1));
  const mayGrow = accounts < limits.maxAccounts;
  if (!emptiest) return mayGrow ? 'new' : 'full';
  const after = matching.reduce((sum, { disks }) => sum + disks, 1);
  const crowded = 100 * after > limits.growAbovePercent * matching.length * limits.disksPerAccount;
  return emptiest.disks > 0 && crowded && mayGrow ? 'new' : { account: emptiest.account };
}
