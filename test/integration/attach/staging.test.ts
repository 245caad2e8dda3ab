import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, statSync } from 'node:fs';
import { connect } from 'node:net';
import { pipeline } from 'node:stream';
import { createServer } from 'node:tls';
import { buildFooter, GIB, METADATA } from '@podtender/disks';
import { Authority } from '@podtender/sandbox';
import { expect } from 'vitest';
import { eventually } from '../../support/test-env.ts';
import { MIB } from './support/blobs.ts';
import { nodeTest as test, refusal } from './support/fixtures.ts';
import { BLOCK, forPod, mountAs } from './support/machine.ts';
import { pathWith } from './support/tools.ts';

async function grow({ blob, sizeBytes }, to) {
  await blob.resize(to + 512);
  await blob.uploadPages(buildFooter(to), to, 512);
  await blob.clearPages(sizeBytes, 512);
}

test('a new disk is formatted and mounted once, however often it is staged, and leaves no trace', async ({
  testEnv,
  makeMachine,
  makeDisk,
  proxy,
}) => {
  await (await testEnv.start('watcher')).ready();
  const machine = await makeMachine('a').start();
  const disk = await makeDisk({ metadata: { Owner: 'someone', [METADATA.claim]: 'shop/data' } });
  const footer = await disk.bytes(GIB, 512);
  const volume = machine.volume(disk);
  await volume.stage();
  await volume.stage();
  const [{ device }] = machine.mounts;
  expect(machine.mounts).toMatchObject([{ path: volume.stagingPath, type: 'ext4' }]);
  expect(proxy.of('acquire')).toHaveLength(1);
  expect(await machine.sh('blockdev --getsize64 "$1"', device)).toBe('1073741824');
  const others = { owner: 'someone', [METADATA.claim]: 'shop/data' };
  expect(await disk.metadata()).toEqual({ ...others, [METADATA.node]: 'node-a' });

  await volume.publish('one', forPod(testEnv, 'one'));
  await machine.sh('head -c 8M /dev/urandom >"$1/file"; sync -f "$1"', volume.target());
  const { usage, volumeCondition } = await volume.stats();
  expect(volumeCondition.abnormal).toBe(false);
  expect(usage.map(({ unit }) => unit)).toEqual([1, 2]);
  expect(usage[0].used / MIB).toBeCloseTo(8, 0);
  expect(usage[0].total / GIB).toBeCloseTo(0.95, 1);
  expect(await machine.server.http('/metrics')).toMatch(/^podtender_attached_disks\{state="well"\} 1$/m);
  expect(await refusal(volume.unstage())).toMatch(/^9 .* is still published/);

  await volume.unpublish();
  await volume.down();
  await volume.unstage();
  expect(volume.traces()).toEqual([]);
  expect(await disk.metadata()).toEqual(others);
  expect(await disk.bytes(GIB, 512)).toEqual(footer);
  await disk.blob.delete();

  const events = await eventually('its events', async () => {
    const all = await testEnv.busEvents();
    return all.length >= 5 && all;
  });
  expect(events.map(({ type, subject }) => `${type.split('.').at(-1)} ${subject}`)).toEqual([
    `formatted ${disk.name}`,
    `staged ${disk.name}`,
    `published ${testEnv.namespace}/one`,
    `unpublished ${testEnv.namespace}/one`,
    `unstaged ${disk.name}`,
  ]);
  expect(events[1].data).toMatchObject({ node: 'node-a', uri: disk.uri, claim: 'shop/data' });
  expect(JSON.stringify(events) + machine.attacher.log() + machine.server.log()).not.toContain('sig=');
});

test('a disk is never formatted unless it is proved blank', async ({ makeMachine, makeDisk, proxy }) => {
  const machine = await makeMachine('a').start({ server: { attachTimeout: '3s' } });
  const [used, unknown] = [await makeDisk(), await makeDisk()];
  const data = randomBytes(512);
  await used.blob.uploadPages(data, used.sizeBytes - 512, 512);
  expect(await refusal(machine.volume(used).stage())).toMatch(
    /^9 .*no file system.*Only a blank disk is ever formatted/,
  );
  expect([await used.pages(), await used.bytes(used.sizeBytes - 512, 512)]).toEqual([
    [[used.sizeBytes - 512, 512]],
    data,
  ]);

  const cutShort = (call) => Promise.resolve(call.reply({ status: 200, headers: {}, body: '<PageList>' }));
  for (const fault of [(call) => call.refuse(500, 'InternalError'), cutShort]) {
    proxy.fault = (call) => (call.kind === 'ranges' ? fault(call) : undefined);
    expect(await refusal(machine.volume(unknown).stage())).toMatch(/^14 cannot attach .*(500 InternalError|no list)/);
  }
  proxy.fault = () => undefined;
  const readOnly = machine.volume(unknown, mountAs({ mountFlags: ['ro'] }));
  expect(await refusal(readOnly.stage())).toMatch(/^9 .*no file system/);
  expect(await unknown.pages()).toEqual([]);
  for (const disk of [used, unknown]) {
    expect([machine.volume(disk).traces(), await disk.leaseState()]).toEqual([[], 'available']);
    expect(await disk.metadata()).not.toHaveProperty(METADATA.formatting);
  }
});

test('a first mkfs that was killed is made again, and a finished one never is', async ({
  testEnv,
  makeMachine,
  disk,
  proxy,
}) => {
  const machine = makeMachine('a');
  const halfway = testEnv.workDir.data('halfway');
  const mkfs = `for device; do :; done; echo half of it 1<>"$device"; /bin/sync "$device"; echo >${halfway}; sleep 600`;
  await Promise.all([machine.startServer(), machine.startAttacher({}, pathWith(testEnv, { 'mkfs.ext4': mkfs }))]);
  const volume = machine.volume(disk);
  const first = refusal(volume.stage());
  await eventually('mkfs to be under way', () => readFileSync(halfway));
  expect(await refusal(volume.stage())).toMatch(/^10 the volume is still being staged/);
  expect(await refusal(volume.unstage())).toMatch(/^10 /);
  await machine.attacher.killAll();
  expect(await first).toMatch(/^14 /);
  expect(await disk.pages()).not.toEqual([]);

  const marking = [];
  proxy.fault = (call) => void (call.headers[`x-ms-meta-${METADATA.formatting}`] && marking.push(call));
  await machine.startAttacher();
  await machine.sh('echo kept >"$1/file"', await volume.up());
  expect((await marking.at(-1).deliver()).status, 'a late copy of the mark').toBe(412);
  await volume.down();
  expect(await machine.sh('cat "$1/file"', await volume.up())).toBe('kept');
  await volume.down();
  expect(volume.traces()).toEqual([]);
});

test('a raw disk is handed over as a device, with nothing written to it', async ({ machine, disk }) => {
  const volume = machine.volume(disk, BLOCK);
  const device = await volume.up();
  expect(await machine.sh('stat --format=%F "$1"', device)).toBe('block special file');
  expect(await disk.pages()).toEqual([]);
  expect((await volume.stats()).usage).toMatchObject([{ unit: 1, total: GIB }]);
  await machine.sh('yes | dd of="$1" bs=1M count=2 iflag=fullblock conv=fsync 2>&1; blkdiscard -f -l 1M "$1"', device);
  expect(await disk.pages()).toEqual([[MIB, MIB]]);
  await machine.sh('printf "never flushed" 1<>"$1"', device);
  await volume.down();
  expect((await disk.bytes(0, 13)).toString()).toBe('never flushed');
  expect(volume.traces()).toEqual([]);
  expect(await machine.sh('ls -A "$(dirname "$1")"', device)).toBe('');
});

test.for(['ext4', 'xfs'])('%s keeps its data, and grows with its disk', async (fsType, { machine, disk }) => {
  const volume = machine.volume(disk, mountAs({ fsType, mountFlags: ['noatime', 'discard'] }));
  const sum = await machine.sh('head -c 4M /dev/urandom | tee "$1/file" | sha256sum', await volume.up());
  expect(machine.mounts[1]).toMatchObject({ type: fsType, options: expect.stringMatching(/noatime.*discard/) });
  expect(await refusal(volume.expand({ limitBytes: MIB }))).toMatch(/^11 /);
  await volume.down();

  const other = machine.volume(disk, mountAs({ fsType: fsType === 'xfs' ? 'ext4' : 'xfs' }));
  expect(await refusal(other.stage())).toMatch(new RegExp(`^9 .*it holds ${fsType}.*a volume with fsType ${fsType}`));
  await grow(disk, 2 * GIB);
  const unnamed = machine.volume(disk);
  expect(await machine.sh('sha256sum <"$1/file"', await unnamed.up())).toBe(sum);
  expect((await unnamed.stats()).usage[0].total / GIB).toBeGreaterThan(1.8);
  expect(await unnamed.expand({ requiredBytes: 2 * GIB })).toEqual({ capacityBytes: 2 * GIB });
  await unnamed.down();
  expect(unnamed.traces()).toEqual([]);
});

test('targets are read-only, shared and given to a group as asked', async ({ machine, disk }) => {
  const volume = machine.volume(disk);
  expect(await refusal(volume.publish())).toMatch(/^9 .*is not staged/);
  const one = await volume.up();
  expect(await refusal(volume.publish('one', { readonly: true }))).toMatch(/^6 /);
  await volume.publish('one', { volumeCapability: mountAs({ mountFlags: ['ro'] }) });
  expect(await refusal(volume.stage({ volumeCapability: BLOCK }))).toMatch(/^6 /);
  expect(await refusal(volume.publish('two', { stagingTargetPath: '' }))).toMatch(/^9 /);
  expect(await refusal(volume.stats('two'))).toMatch(/^5 /);
  for (const mode of [1, 6]) {
    expect(await refusal(volume.publish('two', { volumeCapability: mountAs({}, mode) }))).toMatch(
      /^9 .*allows one pod/,
    );
  }
  await volume.publish('two', { readonly: true });
  await expect(machine.sh('touch "$1/file"', volume.target('two'))).rejects.toThrow(/Read-only file system/);

  const outside = `${machine.dir}/outside`;
  const layOut = 'umask 077; mkdir "$1/dir"; touch "$1/dir/$(printf "\\377")" "$2"; ln -s "$2" "$1/link"';
  await machine.sh(layOut, one, outside);
  const asGroup = { volumeCapability: mountAs({ volumeMountGroup: '2000' }) };
  await volume.publish('three', asGroup);
  const owners = () => machine.sh('stat --format="%g %a" "$1" "$1/dir" "$1"/dir/* "$2"', one, outside);
  expect((await owners()).split('\n')).toEqual(['2000 2775', '2000 2770', '2000 660', '0 600']);
  await machine.sh('chmod 700 "$1" "$1"/dir/*', one);
  await volume.publish('three', asGroup);
  expect(await owners(), 'after a republish').toMatch(/^2000 2700\n.*\n2000 700\n/);
  expect(machine.mounts).toHaveLength(4);
});

test('what cannot be mounted gets the right code and a plain reason, and leaves nothing', async ({
  machine,
  makeDisk,
}) => {
  const expired = (disk) => ({ secrets: { sasToken: disk.sasFor(-60_000) } });
  const cases = [
    [/^5 cannot attach .*there is no such blob/, ({ blob }) => blob.delete()],
    [/^9 .*not a VHD footer/, ({ blob }) => blob.clearPages(GIB, 512)],
    [/^9 .*footer says 1048576 bytes/, ({ blob }) => blob.uploadPages(buildFooter(MIB), GIB, 512)],
    [/^9 .*has not finished growing/, ({ blob }) => blob.setMetadata({ [METADATA.growingFrom]: '512' })],
    [/^9 .*it is a BlockBlob/, ({ blob }) => blob.delete().then(() => blob.getBlockBlobClient().upload('text', 4))],
    [/^7 .*403.*check that the SAS/, undefined, expired],
    [/^3 .*no SAS under the key sasToken/, undefined, () => ({ secrets: {} })],
    [/^5 the volumeHandle names no disk: [^=]*$/, undefined, (disk) => ({ volumeId: `${disk.uri}?${disk.sasToken}` })],
    [/^3 volume_id is missing/, undefined, () => ({ volumeId: '' })],
    [/^3 volume_capability is missing/, undefined, () => ({ volumeCapability: null })],
    [/^3 staging_target_path must be/, undefined, () => ({ stagingTargetPath: 'here' })],
    [/^9 .*ReadWriteOnce/, undefined, () => ({ volumeCapability: mountAs({}, 5) })],
    [/^9 the fsType "ntfs"/, undefined, () => ({ volumeCapability: mountAs({ fsType: 'ntfs' }) })],
    [/^13 .*mount failed/, undefined, () => ({ volumeCapability: mountAs({ mountFlags: ['nonsense'] }) })],
  ];
  for (const [expected, spoil, more] of cases) {
    const disk = await makeDisk();
    await spoil?.(disk);
    const volume = machine.volume(disk);
    expect(await refusal(volume.stage(more?.(disk)))).toMatch(expected);
    expect(volume.traces()).toEqual([]);
    expect(await disk.leaseState().catch(() => 'available')).toBe('available');
  }
  const disk = await makeDisk();
  await machine.volume(disk, BLOCK).stage({ secrets: { sasToken: `\uFEFF?${disk.sasToken}\r\n` } });
  expect(machine.attacher.log()).not.toContain('sig=');
});

test('over HTTPS it talks only to a server that it trusts', async ({
  testEnv,
  makeMachine,
  makeDisk,
  azurite,
  onTestFinished,
}) => {
  const authority = await Authority.create();
  const { key, certificate } = await authority.issue('CN=blob', ['127.0.0.1']);
  const front = createServer({ key, cert: certificate }, (socket) =>
    pipeline(socket, connect(azurite.port, '127.0.0.1'), socket, () => undefined),
  );
  await once(front.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void front.close());
  const disk = await makeDisk({ port: front.address().port });
  const machine = await makeMachine('a').start({ server: { attachTimeout: '200ms' } });
  const volume = machine.volume({ ...disk, uri: disk.uri.replace('http:', 'https:') });
  expect(await refusal(volume.stage())).toMatch(/^14 .*unable to verify/);
  await machine.server.killAll();
  await machine.startServer({}, { NODE_EXTRA_CA_CERTS: testEnv.workDir.write('ca.crt', authority.certificate) });
  const sum = await machine.sh('head -c 20M /dev/urandom | tee "$1/file" | sha256sum', await volume.up());
  await volume.down();
  expect(await machine.sh('sha256sum <"$1/file"', await volume.up())).toBe(sum);
});

test('a tool that is missing or fails is named, and so is a missing server', async ({ testEnv, makeMachine, disk }) => {
  const machine = makeMachine('a');
  await machine.startAttacher({}, pathWith(testEnv, { 'mkfs.xfs': null }));
  const volume = machine.volume(disk);
  expect(await refusal(machine.volume(disk, mountAs({ fsType: 'xfs' })).stage())).toMatch(
    /^9 mkfs.xfs cannot be found/,
  );
  expect(await refusal(volume.stage())).toMatch(/^14 no disk-server is running/);
  expect(await refusal(machine.call('Probe'))).toMatch(/^9 no disk-server is running/);
  for (const [scripts, expected] of [
    [{ nbdfuse: null }, /^9 nbdfuse cannot be found.*podtender-node/],
    [
      { losetup: 'echo "could not find any free loop device" >&2; exit 1' },
      /^13 .*could not find any free loop device/,
    ],
  ]) {
    await machine.startServer({}, pathWith(testEnv, scripts));
    expect(await refusal(volume.stage())).toMatch(expected);
    await eventually('nothing to be left', () => volume.traces().length === 0);
    expect(await disk.leaseState()).toBe('available');
    await machine.server.killAll();
  }
});

test('it registers as the kubelet expects, again after a refusal, and mounts while NATS is down', async ({
  testEnv,
  makeMachine,
  disk,
}) => {
  await testEnv.nats.stop();
  const machine = await makeMachine('a').start();
  const name = 'blobdisk.podtender.io';
  const endpoint = `${machine.dir}/plugins/${name}/csi.sock`;
  expect(await machine.call('GetInfo')).toEqual({ type: 'CSIPlugin', name, endpoint, supportedVersions: ['1.0.0'] });
  expect(await machine.call('GetPluginInfo')).toMatchObject({ name });
  expect(await machine.call('NodeGetInfo')).toEqual({ nodeId: 'node-a' });
  expect(await machine.call('Probe')).toEqual({ ready: { value: true } });
  const socketMadeAt = () => statSync(machine.places.registrationSocket).mtimeMs;
  let refusedSocket = socketMadeAt();
  await machine.call('NotifyRegistrationStatus', { error: 'no such node' });
  expect(await machine.attacher.http('/readyz')).toContain('the kubelet: it refused this plugin: no such node');
  for (const what of ['a new socket', 'another, since the kubelet has not answered that one']) {
    await eventually(what, async () => socketMadeAt() > refusedSocket && (await machine.call('GetInfo')));
    refusedSocket = socketMadeAt();
  }
  await machine.call('NotifyRegistrationStatus', { pluginRegistered: true });
  await machine.volume(disk, BLOCK).up();

  await testEnv.nats.resume();
  await testEnv.start('watcher');
  await eventually('it to be ready', async () => (await machine.attacher.http('/readyz')) === 'ok\n');
  await eventually('the events to follow', async () => (await testEnv.busEvents()).length === 2);

  const second = await machine.launch('disk-server', {}, {});
  await eventually('a second server to wait', async () => /another process serves/.test(await second.http('/readyz')));
  expect(await disk.leaseState()).toBe('leased');
});
