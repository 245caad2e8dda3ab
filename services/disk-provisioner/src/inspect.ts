// What `podtender disks import` needs to know of a blob.
import type { Disk } from '@podtender/azure-disks';
import {
  BadRequest,
  DISK_DRIVER,
  InvalidObject,
  NotFound,
  type ImportableDisk,
  type StorageClass,
} from '@podtender/contracts';
import { BadAddress, diskUri, FOOTER_BYTES, METADATA, parseDiskUri, type DiskAddress } from '@podtender/disks';
import type { SharedContext } from './context.ts';

interface Request {
  uri: string;
  secretName?: string | undefined;
  storageClass?: string | undefined;
  claim?: { namespace: string; name: string; volumeName: string } | undefined;
}

function addressOf(uri: string): DiskAddress {
  try {
    return parseDiskUri(uri);
  } catch (error) {
    throw error instanceof BadAddress ? new BadRequest(error.message) : error;
  }
}

function secretOf({ parameters = {} }: StorageClass): string | undefined {
  return Object.entries(parameters).find(([key]) => key.toLowerCase() === 'secretname')?.[1];
}

async function ownClass({ objects }: SharedContext, name: string | undefined): Promise<StorageClass | undefined> {
  const found = name ? await objects.storageClass(name) : undefined;
  return found?.provisioner === DISK_DRIVER ? found : undefined;
}

async function open({ accounts, openDisk }: SharedContext, uri: string, secretName: string | undefined): Promise<Disk> {
  const address = addressOf(uri);
  // Volumes from another provisioner may spell the endpoint differently, such as with http.
  const { endpoint } = await accounts.open(await accounts.resolve({ uri, secretName }));
  return openDisk({ secretName, uri: diskUri({ ...address, endpoint }) });
}

/** The blob's class is unknown until the blob has been read, so this falls back to trying every class's Secret. */
async function openByAnySecret(context: SharedContext, uri: string): Promise<[Disk, string | undefined]> {
  try {
    return [await open(context, uri, undefined), undefined];
  } catch (error) {
    // The bus does not carry a class's parameters.
    const classes = await Promise.all(
      context.views.classes.lastKnown().map(({ metadata }) => ownClass(context, metadata.name)),
    );
    for (const secretName of new Set(classes.flatMap((each) => (each && secretOf(each)) ?? []))) {
      const disk = await open(context, uri, secretName).catch(() => undefined);
      if (disk) return [disk, secretName];
    }
    throw error;
  }
}

/** A claim that already waits for this volume is no conflict. */
async function refuseIfTaken({ objects }: SharedContext, { claim }: Request): Promise<void> {
  const found = claim && (await objects.claim(claim));
  if (found && found.spec.volumeName !== claim.volumeName)
    throw new InvalidObject(
      `the claim ${claim.namespace}/${claim.name} exists; delete it, or name another with --claim`,
    );
}

export async function inspect(context: SharedContext, given: Request): Promise<ImportableDisk> {
  const { objects, settings } = context;
  const asked = await ownClass(context, given.storageClass);
  if (given.storageClass && !asked)
    throw new NotFound(
      `there is no StorageClass ${given.storageClass} of ${DISK_DRIVER}; see kubectl get storageclasses`,
    );
  const named = given.secretName ?? (asked && secretOf(asked));
  const [disk, secretName] = named
    ? [await open(context, given.uri, named), named]
    : await openByAnySecret(context, given.uri);
  const { uri } = disk;
  const facts = await disk.find();
  if (!facts) throw new NotFound(`there is no blob ${uri}`);
  const { metadata, blobBytes, leased } = facts;
  const why = METADATA.copying in metadata ? 'it is a clone that is not finished' : await disk.whyNoVhd(facts);
  if (METADATA.growingFrom in metadata) throw new InvalidObject(`${uri} is not a disk: its growth was interrupted`);
  if (why) throw new InvalidObject(`${uri} is not a disk: ${why}`);
  const [user] = await objects.volumes(({ spec: { csi } }) => csi?.driver === DISK_DRIVER && csi.volumeHandle === uri);
  if (user) throw new InvalidObject(`${uri} already has the volume ${user.metadata.name}`);
  await refuseIfTaken(context, given);
  const chosen = asked ?? (await ownClass(context, metadata[METADATA.storageClass]));
  return {
    ...{ uri, sizeBytes: blobBytes - FOOTER_BYTES, leased, ownNamespace: settings.ownNamespace, secretName },
    claim: metadata[METADATA.claim],
    storageClass: chosen && { name: chosen.metadata.name, allowsExpansion: chosen.allowVolumeExpansion === true },
  };
}
