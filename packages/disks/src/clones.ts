// Which volume a clone is to be copied from, also when the source's claim has been deleted meanwhile.
import type { Claim, Volume } from '@podtender/contracts';

/** The source claim's name, if this is an unbound clone. Before its first pod, only the spec shows that. */
export function pendingSourceOf({ metadata, spec }: Claim): string | undefined {
  const source = spec.dataSourceRef ?? spec.dataSource;
  const isClone = source?.kind === 'PersistentVolumeClaim' && !source.apiGroup;
  const isLocal = (source?.namespace ?? metadata.namespace) === metadata.namespace;
  return isClone && isLocal && !spec.volumeName && !metadata.deletionTimestamp ? source.name : undefined;
}

/** Whether the volume was bound to the clone's source claim at any time since the clone was created. */
export function isSourceOf({ spec: { claimRef }, status }: Volume, clone: Claim): boolean {
  const { namespace, creationTimestamp } = clone.metadata;
  if (!claimRef?.uid || claimRef.namespace !== namespace || claimRef.name !== pendingSourceOf(clone)) return false;
  return (
    status?.phase === 'Bound' ||
    !(Date.parse(status?.lastPhaseTransitionTime ?? '') < Date.parse(creationTimestamp ?? ''))
  );
}
