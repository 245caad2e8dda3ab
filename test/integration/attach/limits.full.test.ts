// What the attacher does when it lacks room, memory or a way back.
import { GIB } from '@podtender/disks';
import { expect } from 'vitest';
import { nodeTest as test, refusal } from './support/fixtures.ts';
import { mountAs } from './support/machine.ts';
import { ONLY_UNMOUNTED, pathWith } from './support/tools.ts';

test("a volume is unmounted and its lease released although the node's own disk is full", async ({
  makeMachine,
  disk,
}) => {
  const machine = await makeMachine('a');
  const plugins = `${machine.dir}/plugins`;
  await machine.sh('mkdir -p "$1"; mount -t tmpfs -o size=64m tmpfs "$1"', plugins);
  for (const socket of ['controlSocket', 'csiSocket']) machine.places[socket] = machine.outside(machine.places[socket]);
  const volume = (await machine.start()).volume(disk);
  await machine.sh('echo kept >"$1/file"', await volume.up());
  await machine.sh('! cat /dev/zero >"$1/filler"', plugins);
  await volume.down();
  expect(await disk.leaseState()).toBe('available');
  await machine.sh('rm "$1/filler"', plugins);
  expect(await machine.sh('cat "$1/file"', await volume.up())).toBe('kept');
});

test('a half-grown ext4 is not mounted while its repair fails, or read-only, and is whole once it has been repaired', async ({
  testEnv,
  makeMachine,
  disk,
}) => {
  const broken = testEnv.workDir.data('broken');
  const env = pathWith(testEnv, {
    // It leaves a superblock that nothing recognises.
    resize2fs: `${ONLY_UNMOUNTED}\n$real "$@"; dd if=/dev/zero of="$1" bs=1 seek=1080 count=2 conv=fsync; : >${broken}; exit 1`,
    e2fsck: `[ -e ${broken} ] && { ulimit -d; echo 'Memory allocation failed'; exit 8; }; exec $real "$@"`,
  });
  const machine = await makeMachine('a');
  await Promise.all([machine.startServer(), machine.startAttacher({}, env)]);
  const volume = machine.volume(disk);
  await machine.sh('echo kept >"$1/file"', await volume.up());
  await volume.unpublish();
  const secrets = { sasToken: disk.sasToken, wantedBytes: String(40 * GIB) };
  expect(await refusal(volume.publish('one', { secrets }))).toMatch(
    /could not be undone: checking its file system takes more than \d+ MiB.*e2fsck failed: \d+ Memory/,
  );
  expect(machine.mounts.filter(({ type }) => type === 'ext4')).toEqual([]);
  await volume.unstage();
  expect(await refusal(machine.volume(disk, mountAs({ mountFlags: ['ro'] })).stage())).toContain(
    'mount it for writing once',
  );

  await machine.attacher.killAll();
  await machine.startAttacher();
  expect(await machine.sh('cat "$1/file"', await volume.up())).toBe('kept');
  expect([(await volume.stats()).usage[0].total > 38 * GIB, await disk.bytes(0, 1024)]).toEqual([
    true,
    Buffer.alloc(1024),
  ]);
});

test("copies of xfs's superblock that a growth has left at the old size are rewritten at the next mount", async ({
  machine,
  disk,
}) => {
  const volume = machine.volume(disk, mountAs({ fsType: 'xfs' }));
  await volume.up();
  await volume.down();
  const copies = [1, 2, 3].map((group) => (group * GIB) / 4);
  const old = await disk.bytes(copies[0], 512);
  await volume.stage();
  await volume.publish('one', { secrets: { sasToken: disk.sasToken, wantedBytes: String(2 * GIB) } });
  await volume.down();
  const blocksAt = async (offset) => (await disk.bytes(offset, 512)).readBigUInt64BE(8);
  for (const offset of copies) await disk.blob.uploadPages(old, offset, 512);
  expect(await blocksAt(copies[0])).toBe((await blocksAt(0)) / 2n);

  await volume.up();
  await volume.down();
  expect(await Promise.all(copies.map(blocksAt))).toEqual(Array(3).fill(await blocksAt(0)));
});
