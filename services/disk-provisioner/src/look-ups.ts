import { messageOf } from '@podtender/async';
import { CachedCall } from '@podtender/async/cached-call';
import type { BlobFacts } from '@podtender/azure-disks';
import { DISK_LOOK_UPS, NotFound, type Disk, type Volume } from '@podtender/contracts';
import { bytesOf, claimKeyOf, GIB, METADATA, parseDiskUri } from '@podtender/disks';
import { paged, type Manager } from '@podtender/runtime';
import { blobLocationOf } from './accounts.ts';
import type { SharedContext } from './context.ts';
import { inspect } from './inspect.ts';
import { Inventory } from './inventory.ts';

const ROUND_MS = 30_000;

type Find = (volume: Volume) => Promise<BlobFacts | undefined>;

async function describe(volume: Volume, find: Find): Promise<Disk> {
  const { uri } = blobLocationOf(volume);
  const disk: Disk = {
    volume: volume.metadata.name,
    claim: claimKeyOf(volume),
    account: '',
    uri,
    sizeGiB: bytesOf(volume.spec.capacity?.storage) / GIB,
    leased: null,
  };
  try {
    disk.account = parseDiskUri(uri).account;
    const blob = await find(volume);
    if (!blob) return { ...disk, problem: 'there is no such blob' };
    return { ...disk, leased: blob.leased, node: blob.leased ? blob.metadata[METADATA.node] : undefined };
  } catch (error) {
    return { ...disk, problem: messageOf(error) };
  }
}

/** One list for each container, however many of its blobs are asked for. */
function finderByLists({ openDisk }: SharedContext): Find {
  const lists = new Map<string, Promise<Map<string, BlobFacts>>>();
  return async (volume) => {
    const { account, address, uri } = await openDisk(blobLocationOf(volume));
    const key = `${address.endpoint}/${address.container}`;
    const list =
      lists.get(key) ?? account.list(address.container).then((blobs) => new Map(blobs.map((blob) => [blob.uri, blob])));
    lists.set(key, list);
    return (await list).get(uri);
  };
}

/** Any replica answers. Requests that arrive together share one round of calls to Azure. */
export function answerLookUps(manager: Manager, context: SharedContext): void {
  const { volumes } = context.views;
  const disks = new CachedCall(() => {
    const find = finderByLists(context);
    return Promise.all(volumes.lastKnown().map((volume) => describe(volume, find)));
  });
  const accounts = new CachedCall(() => new Inventory(context).accounts());
  const audit = new CachedCall(() => new Inventory(context).audit());
  // Later pages use the cached result from which the first page came.
  const maxAge = (request: { continue?: string | undefined }): number => (request.continue ? ROUND_MS : 0);

  manager.answer(DISK_LOOK_UPS.list, async (request) =>
    paged(
      { items: await disks.get(maxAge(request)), orderOf: ({ volume }) => volume, whyStale: volumes.whyStale() },
      request,
    ),
  );
  manager.answer(DISK_LOOK_UPS.disk, ({ volume: name }) => {
    const volume = volumes.get({ name });
    if (!volume) throw new NotFound(`${name} is not a disk of this installation`);
    return describe(volume, async () => (await context.openDisk(blobLocationOf(volume))).find());
  });
  manager.answer(DISK_LOOK_UPS.accounts, async (request) => {
    const { items, problems } = await accounts.get(maxAge(request));
    return paged({ items, orderOf: ({ account }) => account, whyStale: problems[0] }, request);
  });
  manager.answer(DISK_LOOK_UPS.audit, async (request) => {
    const { items, problems } = await audit.get(maxAge(request));
    return paged({ items, orderOf: ({ uri, volume }) => `${uri} ${volume ?? ''}`, whyStale: problems[0] }, request);
  });
  manager.answer(DISK_LOOK_UPS.inspect, (request) => inspect(context, request));
}
