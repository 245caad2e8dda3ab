// Disks' formats and the provisioner's policy. Nothing here calls Azure.
export * from './blob.ts';
export * from './budget.ts';
export * from './claims.ts';
export * from './clouds.ts';
export * from './expansion.ts';
export * from './given-account.ts';
export * from './parameters.ts';
export * from './placement.ts';
export * from './sizes.ts';
export * from './volumes.ts';
export { isSourceOf, pendingSourceOf } from './clones.ts';
