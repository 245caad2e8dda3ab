import { GIB, METADATA, whyBadFooter } from '@podtender/disks';
import { expect } from 'vitest';
import { nodeTest as test } from './support/fixtures.ts';
import { BLOCK, mountAs } from './support/machine.ts';
import { startWriters, verify } from './support/survival.ts';

const wanting = ({ sasToken }, gib) => ({ secrets: { sasToken, wantedBytes: String(gib * GIB) } });
const gibOf = async (volume, pod) => (await volume.stats(pod)).usage[0].total / GIB;

async function expectGrown(disk, gib) {
  expect(
    whyBadFooter(await disk.bytes(gib * GIB, 512), (await disk.blob.getProperties()).contentLength),
  ).toBeUndefined();
  expect(await disk.metadata()).not.toHaveProperty(METADATA.growingFrom);
}

test('xfs grows while it is written to, at a republish and at an expand', async ({ machine, disk }) => {
  const volume = machine.volume(disk, mountAs({ fsType: 'xfs' }));
  const writers = startWriters(machine, await volume.up(), 2);
  await writers.untilMore(2);
  await volume.publish('one', wanting(disk, 2));
  expect(await gibOf(volume)).toBeGreaterThan(1.8);
  expect(await volume.expand({ requiredBytes: 3 * GIB })).toEqual({ capacityBytes: 3 * GIB });
  await machine.restartServer();
  await writers.untilMore(2);
  expect([await writers.stop(), Math.round(await gibOf(volume))]).toEqual([['', ''], 3]);
  await volume.down();
  await expectGrown(disk, 3);
  await verify(machine, await volume.up(), writers);
});

test('ext4 has grown for a pod that follows without a new stage', async ({ machine, disk }) => {
  const volume = machine.volume(disk);
  await machine.sh('echo kept >"$1/file"', await volume.up());
  await volume.publish('one', wanting(disk, 2));
  await volume.unpublish();
  await volume.publish('two');
  expect([Math.round(await gibOf(volume, 'two')), await machine.sh('cat "$1/file"', volume.target('two'))]).toEqual([
    2,
    'kept',
  ]);
});

test("a node's growth is finished by the next server, and a blob's tier is raised first", async ({
  machine,
  disk,
  proxy,
}) => {
  const volume = machine.volume(disk, BLOCK);
  const device = await volume.up();
  let tier = 'P4';
  const asPremium = {
    tier: async (call) => ((tier = call.headers['x-ms-access-tier']), call.reply({ status: 200, headers: {} })),
    resize: (call) =>
      tier === 'P4'
        ? call.refuse(409, 'ContentLengthLargerThanTierLimit')
        : call.deliver().then(() => machine.server.killAll()),
    async properties(call) {
      const { headers, ...answer } = await call.deliver();
      call.reply({
        ...answer,
        headers: { ...headers, 'x-ms-access-tier': tier, 'x-ms-access-tier-inferred': 'false' },
      });
    },
  };
  proxy.fault = (call) => asPremium[call.kind]?.(call);
  await volume.publish('one', wanting(disk, 40));
  expect([tier, await disk.metadata()]).toEqual([
    'P6',
    expect.objectContaining({ [METADATA.growingFrom]: String(GIB) }),
  ]);
  await machine.startServer();
  await volume.publish('one', wanting(disk, 40));
  expect(await machine.sh('blockdev --getsize64 "$1"', device)).toBe(String(40 * GIB));
  await expectGrown(disk, 40);
  expect(await disk.bytes(GIB, 512)).toEqual(Buffer.alloc(512));
});
