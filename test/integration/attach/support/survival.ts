import { readFileSync, writeFileSync } from 'node:fs';
import { expect } from 'vitest';
import { eventually } from '../../../support/test-env.ts';
import { nodeTest as test } from './fixtures.ts';
import { BLOCK, forPod, mountAs } from './machine.ts';

export const CHECK = { ext4: 'e2fsck -fn "$1"', xfs: 'xfs_repair -n "$1"' };
export const WRITE = 'printf "%-512s" "$2" | dd of="$1" bs=512 oflag=direct conv=notrunc,fsync 2>&1';

export const untilExpired = (disk) =>
  eventually('the lease to run out', async () => (await disk.leaseState()) === 'expired');
export const firstSector = async (disk) => (await disk.bytes(0, 512)).toString().trim();
export const condition = async (volume, pod) => (await volume.stats(pod)).volumeCondition;

/** Writes files until it is stopped or fails. Each that has been synced is listed, with its checksum, off the disk. */
export function startWriters(machine, dir, count = 1) {
  const list = machine.testEnv.workDir.data(`synced-${Date.now()}`);
  writeFileSync(list, '');
  const script = `cd "$1"; n=0
    until [ -e "$2.stop" ]; do
      n=$((n + 1)); file="$3-$n"
      head -c $((n % 7 * 150000 + 100)) /dev/urandom >"$2.$3"
      cp "$2.$3" "unsynced-$3-$((n % 5))"
      dd if="$2.$3" of="$file" bs=64k conv=fsync status=none
      sync .
      echo "$(sha256sum <"$2.$3" | cut -c-64)  $file" >>"$2"
      sleep $4
    done`;
  const pause = count === 1 ? '0.3' : '0';
  const outcomes = Array.from({ length: count }, (_, index) =>
    machine.sh(script, dir, list, `w${Date.now()}${index}`, pause).catch(({ message }) => message),
  );
  const synced = () => readFileSync(list, 'utf8').split('\n').length - 1;
  return {
    list,
    ended: Promise.all(outcomes),
    stop: () => (writeFileSync(`${list}.stop`, ''), Promise.all(outcomes)),
    untilMore: (files, from = synced()) => eventually(`${files} more files`, () => synced() >= from + files, 120_000),
  };
}

export const verify = (machine, dir, { list }) =>
  machine.sh('cd "$1"; sha256sum --check --quiet --strict "$2"', dir, list);

export function testStalledNode(cases) {
  test.for(cases)(
    'a node whose server is %s never writes again once another has had the disk and %s',
    async ([away, fate], { testEnv, makeMachine, disk, proxy }) => {
      const [a, b] = await Promise.all([makeMachine('a').start(), makeMachine('b').start()]);
      const [onA, onB] = [a.volume(disk, BLOCK), b.volume(disk, BLOCK)];
      await onA.stage();
      await onA.publish('one', forPod(testEnv, 'one'));
      await a.sh(WRITE, onA.target(), 'from A');
      // This one is answered, and only the journal has it.
      proxy.fault = (call) => (call.kind === 'write' ? call.refuse(503, 'ServerBusy') : undefined);
      await a.sh(WRITE.replace(',fsync', ''), onA.target(), 'unflushed from A');
      if (away === 'dead') await a.server.killAll();
      else a.server.send('SIGSTOP');
      const late = a.sh(WRITE, onA.target(), 'late from A').catch(({ message }) => message);
      await untilExpired(disk);
      proxy.fault = () => undefined;
      await b.sh(WRITE, await onB.up(), 'from B');
      if (fate === 'has released it') await onB.down();
      if (fate === 'has died too') await b.server.killAll().then(() => untilExpired(disk));
      if (away === 'dead') await a.startServer();
      else a.server.send('SIGCONT');

      expect(await late).toMatch(/Input\/output error/);
      await expect(a.sh('dd if="$1" of=/dev/null count=1 iflag=direct', onA.target())).rejects.toThrow(/Input\/output/);
      expect(await condition(onA)).toEqual({ abnormal: true, message: expect.stringMatching(/taken by another node/) });
      expect((await testEnv.kubeEvent('one', 'VolumeFailed')).message).toMatch(/Delete the pod/);
      await onA.publish('one');
      await onA.down();
      expect(await firstSector(disk)).toBe('from B');
      expect(proxy.of('acquire')).toHaveLength(2);
      if (fate === 'holds it') await b.sh(WRITE, onB.target(), 'B goes on');
      if (fate === 'has died too') await b.startServer();
      await onB.down();
      expect(onA.traces()).toEqual([]);
    },
  );
}

export function testKilledHolder(crashes) {
  test.for(crashes)(
    'leaves $fsType clean and every synced file whole (after $files files)',
    async ({ fsType, files }, { machine, disk }) => {
      const volume = machine.volume(disk, mountAs({ fsType }));
      const writers = startWriters(machine, await volume.up(), 3);
      await writers.untilMore(files);
      await Promise.all([machine.server.killAll(), machine.killHelpers()]);
      expect(await writers.ended).toEqual(Array(3).fill(expect.stringMatching(/^nsenter failed/)));
      await machine.startServer();
      expect((await condition(volume)).message).toMatch(
        /^All I\/O .* fails: the programs that hold its device have ended/,
      );
      await volume.down();

      await verify(machine, await volume.up(), writers);
      await volume.down();
      const raw = machine.volume(disk, BLOCK);
      await machine.sh(CHECK[fsType], await raw.up());
      await raw.down();
      await eventually('nothing to be left', () => volume.traces().length === 0);
    },
  );
}
