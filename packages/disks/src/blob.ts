// What a disk's blob looks like. The node services import this, and none of the provisioner's policy.
export * from './address.ts';
export * from './errors.ts';
export * from './growth.ts';
export * from './metadata.ts';
export * from './tiers.ts';
export * from './vhd.ts';
