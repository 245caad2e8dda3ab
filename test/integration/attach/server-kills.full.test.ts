import { existsSync, rmSync } from 'node:fs';
import { sleep } from '@podtender/async';
import { describe, expect } from 'vitest';
import { FULL } from '../../support/fixtures.ts';
import { eventually } from '../../support/test-env.ts';
import { nodeTest as test, refusal } from './support/fixtures.ts';
import { BLOCK, forPod, loopDevicesOf } from './support/machine.ts';
import {
  condition,
  firstSector,
  startWriters,
  testKilledHolder,
  testStalledNode,
  untilExpired,
  verify,
  WRITE,
} from './support/survival.ts';

/** The machines' leases last 15 seconds, the least that Azure allows. */
const PAST_THE_LEASE_MS = 17_000;

describe.concurrent('one writer', () => {
  test('of two nodes that ask at once one gets the disk, and the other has left nothing', async ({
    makeMachine,
    disk,
  }) => {
    const machines = await Promise.all([makeMachine('a').start(), makeMachine('b').start()]);
    const volumes = machines.map((machine) => machine.volume(disk));
    const winners = [];
    for (let round = 0; round < (FULL ? 20 : 4); round++) {
      const outcomes = await Promise.all(volumes.map((volume) => refusal(volume.stage())));
      const won = outcomes.indexOf('it succeeded');
      expect(outcomes[1 - won]).toMatch(/^9 cannot attach /);
      expect(await refusal(volumes[1 - won].stage())).toContain(`it is in use on node ${machines[won].name}`);
      expect([machines[1 - won].mounts, machines[1 - won].helpers()]).toEqual([[], []]);
      winners.push(machines[won].name);
      const log = await machines[won].sh('echo $2 >>"$1/log"; cat "$1/log"', await volumes[won].up(), winners.at(-1));
      expect(log.split('\n')).toEqual(winners);
      await volumes[won].down();
    }
    expect(volumes.flatMap((volume) => volume.traces())).toEqual([]);
  });

  test('a node that stalls past its lease goes on if nobody else came', async ({ machine, disk, proxy }) => {
    const volume = machine.volume(disk, BLOCK);
    const device = await volume.up();
    machine.server.send('SIGSTOP');
    const writing = machine.sh(WRITE, device, 'after the stall');
    await untilExpired(disk);
    machine.server.send('SIGCONT');
    await writing;
    expect([await firstSector(disk), await disk.leaseState()]).toEqual(['after the stall', 'leased']);
    expect(proxy.of('acquire')).toHaveLength(1);
    expect((await condition(volume)).abnormal).toBe(false);
  });

  testStalledNode([['dead', 'has released it']]);
});

describe.concurrent('restarts and outages', () => {
  test('mounts and leases outlive the attacher', { timeout: 300_000 }, async ({ machine, disk, proxy }) => {
    const volume = machine.volume(disk);
    const writers = startWriters(machine, await volume.up());
    await writers.untilMore(1);
    await machine.attacher.killAll();
    await sleep(FULL ? 90_000 : PAST_THE_LEASE_MS);
    await writers.untilMore(1);
    expect(await disk.leaseState()).toBe('leased');
    await machine.startAttacher();
    await volume.up();
    expect((await condition(volume)).abnormal).toBe(false);

    machine.attacher.send('SIGTERM');
    expect(await machine.attacher.exited).toBe(0);
    expect(existsSync(machine.places.registrationSocket)).toBe(false);
    await machine.startAttacher();
    expect(await writers.stop()).toEqual(['']);
    await volume.down();
    expect([volume.traces(), await disk.leaseState(), proxy.of('acquire').length]).toEqual([[], 'available', 1]);
    await verify(machine, await volume.up(), writers);
  });

  test('I/O waits for a SAS that has expired, the pod is told, and a republish ends the wait', async ({
    testEnv,
    machine,
    disk,
    proxy,
  }) => {
    const volume = machine.volume(disk, BLOCK);
    await volume.stage();
    await volume.publish('one', forPod(testEnv, 'one'));
    await volume.publish('one', { secrets: { sasToken: disk.sasFor(-60_000) } });
    const writing = machine.sh(WRITE, volume.target(), 'in the end');
    expect((await testEnv.kubeEvent('one', 'VolumeStalled')).message).toMatch(/403.*SAS has expired/);
    expect((await condition(volume)).abnormal).toBe(true);
    await volume.publish('one');
    await writing;
    await testEnv.kubeEvent('one', 'VolumeResumed');
    expect([await firstSector(disk), proxy.of('acquire').length]).toEqual(['in the end', 1]);
  });

  test('a disk that the kubelet has forgotten is freed, and a late publish still works', async ({
    makeMachine,
    makeDisk,
  }) => {
    const machine = await makeMachine('a').start();
    const [used, forgotten] = [await makeDisk(), await makeDisk()];
    await machine.volume(used, BLOCK).up();
    const volume = machine.volume(forgotten, BLOCK);
    await volume.stage();
    await machine.attacher.killAll();
    await machine.startAttacher({ unusedTimeout: '2s' });
    await eventually('it to be freed', () => machine.attacher.log().includes('no pod had used it'));
    expect([await used.leaseState(), await forgotten.leaseState()]).toEqual(['leased', 'available']);
    await volume.publish();
    await machine.sh(WRITE, volume.target(), 'late');
    expect(await firstSector(forgotten)).toBe('late');
  });

  test('the lease is kept while something still has the device open', async ({ testEnv, makeMachine, disk }) => {
    const machine = await makeMachine('a').start({ server: { attachTimeout: '3s' } });
    const volume = machine.volume(disk, BLOCK);
    const device = await volume.up().then(() => `/dev/${loopDevicesOf(disk.name)[0]}`);
    const flag = testEnv.workDir.data('flag');
    const script = 'exec 3<>"$1"; touch "$2"; while [ -e "$2" ]; do sleep 0.1; done; printf "%-512s" last >&3';
    const holding = machine.sh(script, device, flag);
    await eventually('the device to be open', () => existsSync(flag));
    expect(await refusal(volume.down())).toMatch(/^14 cannot detach .*may still have it mounted or open/);
    expect(await disk.leaseState()).toBe('leased');
    rmSync(flag);
    await holding;
    await volume.unstage();
    expect([await firstSector(disk), await disk.leaseState(), volume.traces()]).toEqual(['last', 'available', []]);
  });
});

describe('kill -9 of the server and the holder under load', () => {
  testKilledHolder([{ fsType: 'ext4', files: 5 }]);

  test('is fixed for a pod that follows without a new stage, while the old pod stays cut off', async ({
    machine,
    disk,
  }) => {
    const volume = machine.volume(disk);
    await machine.sh('echo kept >"$1/file"; sync -f "$1"', await volume.up());
    await machine.killHelpers();
    await eventually('it to fail', async () => (await condition(volume)).abnormal);
    await volume.publish('two');
    expect(await machine.sh('cat "$1/file"', volume.target('two'))).toBe('kept');
    await expect(machine.sh('echo lost >"$1/file"; sync "$1/file"', volume.target())).rejects.toThrow();
    expect([(await condition(volume)).abnormal, (await condition(volume, 'two')).abnormal]).toEqual([true, false]);
    await volume.unpublish('two');
    await volume.down();
    expect(volume.traces()).toEqual([]);
    expect(await machine.sh('cat "$1/file"', await volume.up())).toBe('kept');
  });
});
