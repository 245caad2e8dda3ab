import { Programs } from '@podtender/programs';
import { describe, expect } from 'vitest';
import { randomFor } from '../../chaos/random.ts';
import { FULL } from '../../support/fixtures.ts';
import { eventually } from '../../support/test-env.ts';
import { nodeTest as test, refusal } from './support/fixtures.ts';
import { BLOCK, forPod } from './support/machine.ts';
import { firstSector, untilExpired, WRITE } from './support/survival.ts';

const KILLS = FULL ? 50 : 4;

test(
  `fio verifies every byte of writes that are never flushed, across ${KILLS} kills of the server`,
  { timeout: 900_000 },
  async ({ machine, disk, proxy }) => {
    const programs = new Programs();
    await programs.ensure(['fio']);
    const random = randomFor(17, 'kills');
    const volume = machine.volume(disk, BLOCK);
    const device = await volume.up();
    // Azure stalls before each kill, so that the server dies with writes that were answered and never land.
    let [generation, stalled, lost] = [0, false, 0];
    proxy.fault = (call) => (stalled && call.kind === 'write' ? Promise.resolve(lost++) : undefined);
    const job =
      '--name=v --filename="$2" --direct=1 --ioengine=libaio --iodepth=8 --rw=randwrite --bsrange=4k-256k --size=24m --verify=crc32c --verify_state_save=0 --verify_fatal=1';
    const rounds = [];
    const work = async () => {
      // A pattern of its own for each round, so that an earlier round's data cannot stand in for a lost write.
      while (generation < KILLS)
        rounds.push(
          await machine.sh(
            `"$1" ${job} --randseed=$3 --verify_pattern=0x$3`,
            programs.path('fio'),
            device,
            `${1000 + rounds.length}`,
          ),
        );
    };
    const kill = async () => {
      while (generation < KILLS) {
        const written = proxy.of('write').length + random.between(20, 150);
        await eventually('more writes', () => proxy.of('write').length >= written);
        [stalled, lost] = [true, 0];
        await eventually('a write that is lost', () => lost > 0);
        await machine.server.killAll();
        stalled = false;
        generation++;
        await machine.startServer();
      }
    };
    await Promise.all([work(), kill()]);
    expect(rounds).toEqual(rounds.map(() => expect.stringMatching(/err= 0[^]*READ: /)));
    await volume.down();
    expect([volume.traces(), proxy.of('acquire').length]).toEqual([[], 1]);
  },
);

describe.concurrent('a server that is down', () => {
  test('past the lease is waited for, and the pod is told', async ({ testEnv, machine, disk, proxy }) => {
    const volume = machine.volume(disk, BLOCK);
    await volume.stage();
    await volume.publish('one', forPod(testEnv, 'one'));
    machine.server.send('SIGTERM');
    expect(await machine.server.exited).toBe(0);
    const writing = machine.sh(WRITE, volume.target(), 'in the end');
    expect((await testEnv.kubeEvent('one', 'VolumeStalled')).message).toMatch(/no disk-server is running/);
    await untilExpired(disk);
    await machine.startServer();
    await writing;
    await testEnv.kubeEvent('one', 'VolumeResumed');
    expect([await firstSector(disk), await disk.leaseState(), proxy.of('acquire').length]).toEqual([
      'in the end',
      'leased',
      1,
    ]);
  });

  test('for longer than the stall timeout fails the volumes that wait, and no other', async ({
    makeMachine,
    makeDisk,
  }) => {
    const machine = await makeMachine('a').start({ server: { stallTimeout: '2s' } });
    const [busy, idle] = [machine.volume(await makeDisk(), BLOCK), machine.volume(await makeDisk(), BLOCK)];
    await Promise.all([busy.up(), idle.up()]);
    await machine.server.killAll();
    await expect(machine.sh(WRITE, busy.target(), 'never')).rejects.toThrow(/Input\/output error/);
    await busy.unpublish();
    expect(await refusal(busy.unstage())).toMatch(/^14 no disk-server is running/);
    await machine.startServer();
    await machine.sh(WRITE, idle.target(), 'as ever');
    expect(await machine.server.log()).toContain('I/O waited for 2s while no disk-server ran');
    await busy.unstage();
    expect(busy.traces()).toEqual([]);
  });

  test('in the middle of an attach leaves nothing that the next does not clear', async ({ machine, disk, proxy }) => {
    const volume = machine.volume(disk);
    proxy.fault = (call) =>
      call.kind === 'read' && call.start < disk.sizeBytes ? machine.server.killAll() : undefined;
    const staging = refusal(volume.stage());
    await machine.server.exited;
    proxy.fault = () => undefined;
    await machine.startServer();
    await staging;
    await volume.up();
    await volume.down();
    expect([volume.traces(), machine.helpers()]).toEqual([[], []]);
  });
});
