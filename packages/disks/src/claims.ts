// Whether a claim gets a disk.
import { DISK_DRIVER, type Claim, type StorageClass, type Volume } from '@podtender/contracts';
import { Impossible, readParameters, type Parameters } from './parameters.ts';
import { bytesOf, diskBytesFor, quantityOf } from './sizes.ts';

/** On a claim from before the first write to Azure, until its volume exists or its blob is gone. */
export const PROVISIONING_FINALIZER = `${DISK_DRIVER}/provisioning`;
/** On a claim while it is being copied. */
export const CLONING_FINALIZER = `${DISK_DRIVER}/cloning-protection`;

const ACCESS_MODES = ['ReadWriteOnce', 'ReadWriteOncePod'];

export interface Order {
  verdict: 'provision';
  storageClass: StorageClass;
  parameters: Parameters;
  sizeBytes: number;
  /** The claim to copy, in the same namespace. */
  source: string | undefined;
}

/** `ignore`: not for this provisioner. `wait`: not yet. `refuse`: impossible unless the claim or class changes. */
export type ClaimVerdict = Order | { verdict: 'ignore' | 'wait' | 'refuse'; why: string };

export function classNameOf({ metadata, spec }: Claim): string {
  return metadata.annotations?.['volume.beta.kubernetes.io/storage-class'] ?? spec.storageClassName ?? '';
}

/** Whether Kubernetes has asked this provisioner for a volume, and still wants one. */
export function wantsDisk({ metadata, spec }: Claim): boolean {
  const { annotations = {}, deletionTimestamp } = metadata;
  const asked =
    annotations['volume.kubernetes.io/storage-provisioner'] ??
    annotations['volume.beta.kubernetes.io/storage-provisioner'];
  return asked === DISK_DRIVER && !spec.volumeName && !deletionTimestamp;
}

function checkClaim({ spec }: Claim): void {
  const mode = spec.accessModes?.find((each) => !ACCESS_MODES.includes(each));
  if (mode)
    throw new Impossible(
      `a disk has one node at a time, so ${mode} is not supported; use ${ACCESS_MODES.join(' or ')}`,
    );
  if (spec.selector)
    throw new Impossible('a claim with a selector can only bind an existing volume; leave the selector out');
  if (spec.volumeAttributesClassName)
    throw new Impossible('a disk has no attributes; leave volumeAttributesClassName out');
}

function parametersOf(storageClass: StorageClass): Parameters {
  try {
    return readParameters(storageClass);
  } catch (error) {
    if (!(error instanceof Impossible)) throw error;
    throw new Impossible(`in the StorageClass ${storageClass.metadata.name}, ${error.message}`);
  }
}

function orderFor(claim: Claim, storageClass: StorageClass): ClaimVerdict {
  const source = claim.spec.dataSourceRef ?? claim.spec.dataSource;
  if (source?.kind === 'VolumeSnapshot') throw new Impossible('snapshots are not supported; clone the claim itself');
  if (source && (source.kind !== 'PersistentVolumeClaim' || source.apiGroup)) {
    return { verdict: 'ignore', why: `its data source, a ${source.kind}, is for a volume populator` };
  }
  if (source?.namespace && source.namespace !== claim.metadata.namespace) {
    throw new Impossible('only a claim of the same namespace can be cloned');
  }
  checkClaim(claim);
  const parameters = parametersOf(storageClass);
  return {
    verdict: 'provision',
    storageClass,
    parameters,
    sizeBytes: diskBytesFor(claim, parameters.sku),
    source: source?.name,
  };
}

/** Decides whether to provision. A class from the bus has no parameters, so invalid ones go unnoticed with it. */
export function judgeClaim(claim: Claim, storageClass: StorageClass | undefined): ClaimVerdict {
  const { metadata, spec } = claim;
  if (spec.volumeName) return { verdict: 'ignore', why: `it has the volume ${spec.volumeName}` };
  if (metadata.deletionTimestamp) return { verdict: 'ignore', why: 'it is being deleted' };
  if (!classNameOf(claim)) return { verdict: 'ignore', why: 'it names no StorageClass' };
  if (!storageClass) return { verdict: 'wait', why: `there is no StorageClass ${classNameOf(claim)}` };
  if (storageClass.provisioner !== DISK_DRIVER)
    return { verdict: 'ignore', why: `its class is for ${storageClass.provisioner}` };
  try {
    const order = orderFor(claim, storageClass);
    if (order.verdict !== 'provision') return order;
    const scheduled = Boolean(metadata.annotations?.['volume.kubernetes.io/selected-node']);
    if (storageClass.volumeBindingMode === 'WaitForFirstConsumer' && !scheduled) {
      return { verdict: 'wait', why: 'its class waits for a pod that uses it to be scheduled' };
    }
    return wantsDisk(claim) ? order : { verdict: 'wait', why: 'Kubernetes has not asked for its volume yet' };
  } catch (error) {
    if (error instanceof Impossible) return { verdict: 'refuse', why: error.message };
    throw error;
  }
}

/** Why the source claim's volume cannot be cloned into the ordered disk; undefined when it can. */
export function whyNoClone(claim: Claim, order: Order, { spec }: Volume): string | undefined {
  const source = `the claim ${order.source ?? ''}`;
  const [from, to] = [spec.volumeMode ?? 'Filesystem', claim.spec.volumeMode ?? 'Filesystem'];
  if (spec.csi?.driver !== DISK_DRIVER) return `${source} is not a page-blob disk, so it cannot be cloned into one`;
  if (from !== to) return `${source} has the volumeMode ${from}, and so must its clone`;
  if (order.sizeBytes >= bytesOf(spec.capacity?.storage)) return undefined;
  return whyTooSmall(order.source ?? '', bytesOf(spec.capacity?.storage));
}

export function whyTooSmall(source: string, sourceBytes: number): string {
  return `the claim ${source} has ${quantityOf(sourceBytes)}; its clone must ask for at least that`;
}
