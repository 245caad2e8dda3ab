// The attacher is stopped in the middle of each step that changes a disk.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { sleep } from '@podtender/async';
import { GIB } from '@podtender/disks';
import { describe, expect } from 'vitest';
import { randomFor } from '../../chaos/random.ts';
import { eventually } from '../../support/test-env.ts';
import { nodeTest as test, refusal } from './support/fixtures.ts';
import { BLOCK, mountAs } from './support/machine.ts';
import { CHECK } from './support/survival.ts';
import { ONLY_UNMOUNTED, pathWith } from './support/tools.ts';

const GROWTHS = 50;
const FILL = `cd "$1"; mkdir "$2"; for n in 1 2 3 4 5 6; do head -c $((n * 9000)) /dev/urandom >"$2/$n"; done; sync -f .`;
const SUMS = 'cd "$1"; find . -type f | sort | xargs sha256sum';

const wanting = ({ sasToken }, gib) => ({ secrets: { sasToken, wantedBytes: String(gib * GIB) } });
const gibOf = async (volume) => (await volume.stats()).usage[0].total / GIB;
/** As the kubelet repeats it. */
const upWith = (volume, request) =>
  eventually(
    'the volume',
    async () => (await volume.stage(), await volume.publish('one', request), volume.target()),
    90_000,
  );

async function expectClean(machine, disk, fsType) {
  const raw = machine.volume(disk, BLOCK);
  await machine.sh(CHECK[fsType], await raw.up());
  await raw.down();
}

describe.concurrent('an interrupted growth', { timeout: 3_600_000 }, () => {
  test.for(['ext4', 'xfs'])(
    `of %s loses no file, ${GROWTHS} times over`,
    async (fsType, { testEnv, makeMachine, disk }) => {
      const random = randomFor(process.env.TEST_SEED ?? 1, fsType);
      const marks = testEnv.workDir.data('marks');
      const marked = `echo begun >>${marks}; $real "$@"; code=$?; echo ended >>${marks}; exit $code`;
      const env = pathWith(testEnv, { resize2fs: `${ONLY_UNMOUNTED}\n${marked}`, xfs_growfs: marked });
      const machine = await makeMachine('a');
      await Promise.all([machine.startServer(), machine.startAttacher({}, env)]);
      const volume = machine.volume(disk, mountAs({ fsType }));
      const untilMarked = async (word) => {
        while (!readFileSync(marks, 'utf8').includes(word))
          await sleep(1, testEnv.signal).then(() => testEnv.signal.throwIfAborted());
        return performance.now();
      };
      const stops = {
        kill: () => machine.attacher.killAll(),
        // Its tool lives on.
        killAlone: () => (machine.attacher.send('SIGKILL'), machine.attacher.exited),
        graceful: () => (machine.attacher.send('SIGTERM'), machine.attacher.exited),
        // What has not reached Azure is lost.
        power: async () => {
          await Promise.all([machine.server.killAll(), machine.attacher.killAll(), machine.killHelpers()]);
          await machine.startServer();
        },
      };
      let [takesMs, cutShort] = [0, 0];
      await volume.up();
      for (let round = 0; round <= GROWTHS; round++) {
        await machine.sh(FILL, volume.target(), `round-${round}`);
        const sums = await machine.sh(SUMS, volume.target());
        await volume.unpublish();
        const gib = round + 2;
        writeFileSync(marks, '');
        const growing = refusal(volume.publish('one', wanting(disk, gib)));
        const begunAt = await untilMarked('begun');
        if (round === 0) takesMs = (await untilMarked('ended')) - begunAt;
        else {
          await sleep(random.between(0, takesMs));
          await Object.values(stops)[round % 4]();
          if (!readFileSync(marks, 'utf8').includes('ended')) cutShort++;
          await machine.startAttacher({}, env);
        }
        await growing;
        await eventually('the pod to go', () => volume.unpublish().then(() => true));
        await upWith(volume, wanting(disk, gib));
        expect([round, await machine.sh(SUMS, volume.target()), (await gibOf(volume)) > gib - 0.5 - gib / 30]).toEqual([
          round,
          sums,
          true,
        ]);
        await volume.down();
        await expectClean(machine, disk, fsType);
        await volume.up();
      }
      console.log(
        `${fsType}: ${cutShort} of ${GROWTHS} stops killed the tool in its work, which takes ${Math.round(takesMs)} ms`,
      );
      expect(cutShort).toBeGreaterThan(0);
    },
  );
});

const TOOLS = {
  ext4: ['mkfs.ext4', 'mount', 'e2fsck', 'resize2fs', 'umount'],
  xfs: ['mkfs.xfs', 'mount', 'xfs_growfs', 'umount'],
};
const MOMENTS = { before: '', during: '$real "$@" & sleep 0.02;', after: '$real "$@";' };

describe.concurrent('a kill of the attacher', { timeout: 900_000 }, () => {
  const cases = Object.entries(TOOLS).flatMap(([fsType, tools]) => tools.map((tool) => [tool, fsType]));
  test.for(cases)(
    'before, during and after %s leaves a disk of %s whole',
    async ([tool, fsType], { testEnv, makeMachine, makeDisk }) => {
      const machine = await makeMachine('a');
      await machine.startServer();
      for (const [moment, run] of Object.entries(MOMENTS)) {
        const disk = await makeDisk();
        const volume = machine.volume(disk, mountAs({ fsType }));
        const reached = testEnv.workDir.data(`reached-${moment}`);
        const guard = tool === 'resize2fs' ? ONLY_UNMOUNTED : '';
        const script = `${guard}\n[ -e ${reached} ] && exec $real "$@"\n${run} : >${reached}; sleep 600`;
        const env = pathWith(testEnv, { [tool]: script });
        await machine.startAttacher({}, env);
        const killed = eventually(`${tool} to run`, () => existsSync(reached), 120_000)
          .then(() => machine.attacher.killAll())
          .then(() => machine.startAttacher({}, env));
        const down = () => eventually('the volume to go', () => volume.down().then(() => true), 90_000);

        await machine.sh(FILL, await upWith(volume), 'files');
        const sums = await machine.sh(SUMS, volume.target());
        await down();
        const grown = await machine.sh(SUMS, await upWith(volume, wanting(disk, 4)));
        expect([moment, grown, (await gibOf(volume)) > 3.5]).toEqual([moment, sums, true]);
        await killed;
        await down();
        await expectClean(machine, disk, fsType);
        expect([volume.traces(), await disk.leaseState()]).toEqual([[], 'available']);
        await machine.attacher.killAll();
      }
    },
  );
});
