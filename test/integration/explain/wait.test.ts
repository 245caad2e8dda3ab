import { sleep } from '@podtender/async';
import { describe, expect } from 'vitest';
import { nodeTest as test } from '../../support/fixtures.ts';
import { GATED, Migrations } from '../../support/migrations.ts';
import { app } from '../../support/sidecar-pods.ts';
import { eventually } from '../../support/test-env.ts';
import { answer, causes, wait, workload } from './scene.ts';

const serves = (more) => [app('sleep 600', more)];

describe.concurrent('wait', () => {
  test('exits 0 once all are rolled out or complete, though one is unschedulable for a while', async ({ testEnv }) => {
    const label = `example.com/${testEnv.namespace}`;
    await workload(testEnv, 'Deployment', 'web', serves(), { nodeSelector: { [label]: 'yes' } });
    await workload(testEnv, 'StatefulSet', 'db', serves());
    await workload(testEnv, 'Job', 'etl', [app()]);
    const waiting = wait(testEnv, 'deploy/web', 'sts/db', 'job/etl');
    await waiting.says('deployment/web: Unschedulable');
    await testEnv.api('PATCH', '/api/v1/nodes/sandbox', { metadata: { labels: { [label]: 'yes' } } });
    const { code, output } = await waiting.ended;
    expect([code, output.match(/^\S+(?=: done)/gm).sort()]).toEqual([
      0,
      ['deployment/web', 'job/etl', 'statefulset/db'],
    ]);
  });

  test('exits 4 without waiting on a failed Job, an invalid image name or a pod that keeps crashing, and at the timeout', async ({
    testEnv,
  }) => {
    await workload(testEnv, 'Job', 'etl', [app('echo no such table; exit 7')], { spec: { backoffLimit: 0 } });
    await workload(testEnv, 'Deployment', 'crashing', [app('echo no config; exit 3')]);
    await workload(testEnv, 'Deployment', 'huge', serves({ resources: { requests: { cpu: '999' } } }));
    await workload(testEnv, 'DaemonSet', 'typo', serves({ image: 'Web:1' }), {
      nodeSelector: { 'podtender.io/sandbox': 'true' },
    });
    const all = [
      ['job', 'etl'],
      ['deploy/crashing', 'deploy/huge'],
      ['ds/typo', '-o', 'json'],
      ['deploy/huge', '--timeout=2s'],
      ['deploy/absent'],
      ['deploy/web/more'],
    ];
    expect(await Promise.all(all.map((args) => wait(testEnv, ...args).ended))).toEqual([
      { code: 4, output: expect.stringMatching(/exit code 7.\nLog: .*\n +no such table/) },
      { code: 4, output: expect.stringMatching(/^(?![^]*Gave up)[^]*Log: .*\n +no config/) },
      { code: 4, output: expect.stringMatching(/InvalidImageName[^]*"outcome": "failed"/) },
      { code: 4, output: expect.stringMatching(/Gave up on deployment\/huge after 2s.\n[^]*It asks for 999 cpu/) },
      { code: 1, output: `podtender: deployment "absent" not found in the namespace ${testEnv.namespace}\n` },
      { code: 2, output: expect.stringContaining('cannot wait for "deploy/web/more"') },
    ]);
  });

  test('judges its own generation: no earlier failure or success counts, scaling does not end it, and a later rollout does', async ({
    testEnv,
  }) => {
    const rollOut = (containers, pod) => workload(testEnv, 'Deployment', 'web', containers, pod);
    await rollOut(serves({ image: 'Web:1' }));
    expect((await wait(testEnv, 'deploy/web').ended).code).toBe(4);
    await rollOut(serves());
    expect((await wait(testEnv, 'deploy/web').ended).code).toBe(0);
    const path = await rollOut(serves(), { nodeSelector: { pool: 'absent' } });
    const waiting = wait(testEnv, 'deploy/web');
    await waiting.says('Unschedulable');
    await testEnv.api('PATCH', path, { spec: { replicas: 2 } });
    await eventually('it to be scaled', async () => (await testEnv.api('GET', path)).status.replicas > 2);
    expect(await Promise.race([waiting.ended, sleep(2500)])).toBeUndefined();
    await rollOut(serves());
    expect(await waiting.ended).toEqual({
      code: 4,
      output: expect.stringContaining('has been changed or replaced since the wait began'),
    });
  });

  test("exits 4 with a failed migration's last lines, 0 once it is fixed, and with --for post only after the post step", async ({
    testEnv,
  }) => {
    const rig = await new Migrations(testEnv).start({ runner: { settleTime: '3s' } });
    const annotations = { 'podtender.io/job-backoff-limit': '0', ...GATED };
    await rig.createMigrator({ annotations, spec: { command: ['sh', '-c', 'echo ERROR: column exists; exit 7'] } });
    await workload(testEnv, 'Deployment', 'web', serves());
    expect(await wait(testEnv, 'deploy/web').ended).toEqual({
      code: 4,
      output: expect.stringMatching(/whose Job failed.*\nLog: .*\n +ERROR: column exists\n/),
    });
    expect(causes(await answer(testEnv, 'migrator/db'))).toEqual(['migration-failed']);

    await rig.patchSpec({ command: ['true'], post: { command: ['true'], delay: '0', approval: 'Manual' } });
    const [rollout, post] = [wait(testEnv, 'deploy/web'), wait(testEnv, 'deploy/web', '--for=post')];
    expect(await rollout.ended).toMatchObject({ code: 0 });
    await post.says('waits for approval');
    expect((await answer(testEnv)).items).toMatchObject([
      { kind: 'migrator', findings: [{ next: [expect.any(String), expect.stringContaining('migrations approve')] }] },
    ]);
    await rig.cli('migrations', 'approve', 'db');
    expect((await post.ended).code).toBe(0);
    expect((await rig.migrator()).status.history[0].post.state).toBe('Succeeded');
  });
});
