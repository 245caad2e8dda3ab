import { closeSync, constants, mkdirSync, openSync } from 'node:fs';
import { join } from 'node:path';
import { sleep } from '@podtender/async';
import { run } from '@podtender/programs';
import { expect } from 'vitest';
import { nodeTest as test } from '../support/fixtures.ts';
import { app, stopLeases, execsIn, runPod, sidecar, startBoth, statusOf } from '../support/sidecar-pods.ts';
import { eventually } from '../support/test-env.ts';

const PODS = 200;
const HANGING = 5;
const PATIENCE_MS = 600_000;

// Every container waits on a pipe, since hundreds that poll would starve the node.
const waiting = (stop) => sidecar('fluid-fuse-0', stop, { command: ['sh', '-c', 'mkfifo /tmp/stop; cat /tmp/stop'] });

test(
  `${PODS} pods that finish together are all dealt with, though some stops hang, and two replicas double no exec`,
  { timeout: 2 * PATIENCE_MS },
  async ({ testEnv, onTestFinished }) => {
    const gate = join(testEnv.workDir.dir, 'gate');
    mkdirSync(gate);
    await run(['mkfifo', join(gate, 'pipe')]);
    const settings = { sweepInterval: '2s', stopTimeout: '1h', confirmTimeout: '1h', claimDuration: '1m' };
    const replicas = await Promise.all([startBoth(testEnv, settings), testEnv.start('sidecar-unmounter', settings)]);
    const names = Array.from({ length: PODS }, (_, index) => `p-${index}`);
    const hanging = names.filter((_, index) => index % (PODS / HANGING) === 0);
    for (const name of names) {
      const work = app('cat /gate/pipe', { volumeMounts: [{ name: 'gate', mountPath: '/gate' }] });
      await runPod(testEnv, name, [waiting(hanging.includes(name) ? 'sleep 3600' : 'echo >/tmp/stop'), work], {
        volumes: [{ name: 'gate', hostPath: { path: gate } }],
      });
    }
    const until = (what, count, holds) =>
      eventually(
        what,
        async () => {
          const found = Object.values(await testEnv.states()).filter(({ object }) => holds(object)).length;
          if (found === count) return true;
          await sleep(1000);
          throw new Error(`${found} of ${count}`);
        },
        PATIENCE_MS,
      );
    await until('all to run', PODS, (pod) => statusOf(pod, 'app')?.state.running);

    // Each application ends when the pipe is opened and closed. One that is slow to read it needs that again.
    const opening = setInterval(() => closeSync(openSync(join(gate, 'pipe'), constants.O_RDWR)), 500);
    onTestFinished(() => clearInterval(opening));
    await until('the rest to succeed', PODS - HANGING, (pod) => pod.status.phase === 'Succeeded');
    await eventually(
      'only the hanging stops to keep their claims',
      async () => (await stopLeases(testEnv)).length === HANGING,
    );

    expect(names.filter((name) => execsIn(testEnv, name).length !== 1)).toEqual([]);
    expect(
      (await stopLeases(testEnv))
        .map(({ metadata }) => /"name":"(.+?)"/.exec(Object.values(metadata.annotations))[1])
        .sort(),
    ).toEqual(hanging.toSorted());
    for (const replica of replicas) expect(replica.log()).toContain('stopping sidecar');
  },
);
