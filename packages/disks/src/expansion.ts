// Growing a claim, in the steps and with the status that the kubelet expects of a resizer.
import type { Claim, Volume } from '@podtender/contracts';
import { Impossible } from './parameters.ts';
import { bytesOf, diskBytesFor, quantityOf } from './sizes.ts';

/** `grow` the blob, once no node has it; then `hand-over` to the kubelet, or `finish` if there is no file system. */
export type Expansion =
  | { step: 'none' }
  | { step: 'refuse'; why: string }
  | { step: 'grow' | 'hand-over' | 'finish'; sizeBytes: number };

export function wantsMore({ metadata, spec, status }: Claim): boolean {
  if (status?.phase !== 'Bound' || metadata.deletionTimestamp) return false;
  return bytesOf(spec.resources?.requests?.storage) > bytesOf(status.capacity?.storage);
}

function isWithKubelet({ status }: Claim): boolean {
  const { allocatedResourceStatuses, conditions = [] } = status ?? {};
  return (
    allocatedResourceStatuses?.storage?.startsWith('NodeResize') ??
    conditions.some(({ type }) => type === 'FileSystemResizePending')
  );
}

/** The API server lets a request grow only if the class allows it, so that is not checked again. */
export function judgeExpansion(claim: Claim, volume: Volume, sku?: string): Expansion {
  if (!wantsMore(claim) || volume.spec.claimRef?.uid !== claim.metadata.uid) return { step: 'none' };
  const sizeBytes = bytesOf(volume.spec.capacity?.storage);
  try {
    if (bytesOf(claim.spec.resources?.requests?.storage) > sizeBytes)
      return { step: 'grow', sizeBytes: diskBytesFor(claim, sku) };
  } catch (error) {
    if (error instanceof Impossible) return { step: 'refuse', why: error.message };
    throw error;
  }
  if (volume.spec.volumeMode === 'Block') return { step: 'finish', sizeBytes };
  return isWithKubelet(claim) ? { step: 'none' } : { step: 'hand-over', sizeBytes };
}

const STATES = {
  refuse: { state: 'ControllerResizeInfeasible', condition: 'ControllerResizeError' },
  grow: { state: 'ControllerResizeInProgress', condition: 'Resizing' },
  'hand-over': { state: 'NodeResizePending', condition: 'FileSystemResizePending' },
  finish: { state: null, condition: undefined },
};
const OWN_CONDITIONS = new Set(Object.values(STATES).map(({ condition }) => condition));

/** A merge patch of the claim's status that shows this step. Undefined when it already does. */
export function statusFor(
  claim: Claim,
  expansion: Exclude<Expansion, { step: 'none' }>,
  now: Date,
): object | undefined {
  const { state, condition } = STATES[expansion.step];
  const { conditions = [], allocatedResources } = claim.status ?? {};
  const storage =
    expansion.step === 'refuse' ? claim.spec.resources?.requests?.storage : quantityOf(expansion.sizeBytes);
  // Before Kubernetes 1.32, the API server drops both `allocated` fields.
  const sameSize = !allocatedResources || bytesOf(allocatedResources.storage) === bytesOf(storage);
  if (sameSize && conditions.some(({ type }) => type === condition)) return undefined;
  const message = expansion.step === 'refuse' ? expansion.why : undefined;
  return {
    allocatedResources: { storage },
    allocatedResourceStatuses: { storage: state },
    conditions: [
      ...conditions.filter(({ type }) => !OWN_CONDITIONS.has(type)),
      ...(condition ? [{ type: condition, status: 'True', lastTransitionTime: now.toISOString(), message }] : []),
    ],
    ...(expansion.step === 'finish' && { capacity: { storage } }),
  };
}
