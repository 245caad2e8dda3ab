// Each is made by the real kubelet.
import { reachHost } from '@podtender/sandbox';
import { describe, expect } from 'vitest';
import { cluster, nodeTest as test } from '../../support/fixtures.ts';
import { startRegistry } from '../../support/registry.ts';
import { app, container, runPod, startBoth, statusOf, untilPhase, untilPod } from '../../support/sidecar-pods.ts';
import { httpSidecar } from '../../support/stand-ins.ts';
import { answer, causes, explain, explainedAs, paste, workload } from './scene.ts';

const ALWAYS = { restartPolicy: 'Always' };

describe.concurrent('a container', () => {
  test('one that crashes now and then is told while it runs too, and has been stuck since the start', async ({
    testEnv,
  }) => {
    const { metadata } = await runPod(testEnv, 'p', [app('echo started; sleep 8; exit 2')], ALWAYS);
    const told = [];
    for (const state of ['running', 'terminated']) {
      await untilPod(
        testEnv,
        'p',
        `its third run to be ${state}`,
        (pod) => statusOf(pod, 'app')?.restartCount >= 2 && statusOf(pod, 'app').state[state],
      );
      told.push(await answer(testEnv, 'p'));
    }
    for (const { since, findings } of told)
      expect([since, findings[0].why, findings[0].log]).toEqual([
        metadata.creationTimestamp,
        expect.stringMatching(/exit code 2. It has been restarted [23] times/),
        ['started'],
      ]);
  });

  test('one that has failed is named with its log, and the application is not taken for a sidecar', async ({
    testEnv,
  }) => {
    const containers = [
      container('tunnel', 'test -e /absent || { echo bad credentials; exit 3; }'),
      container('worker', 'sleep 600'),
    ];
    await workload(testEnv, 'Job', 'etl', containers, { spec: { backoffLimit: 0 } });
    await runPod(testEnv, 'known', [container('cloud-sql-proxy', 'exit 1'), app('sleep 600')]);
    await runPod(testEnv, 'set-up', [container('fetch', 'true'), app('sleep 600')]);
    const told = await explainedAs(testEnv, 'job/etl', 'container-failed');
    expect(told).toMatch(
      /tunnel has failed with exit code 3.*worker may be waiting for it.\nLog: .*\n +bad credentials/,
    );
    expect(told).not.toContain('kubectl annotate');
    await explainedAs(testEnv, 'pod/known', 'container-failed');
    await untilPod(testEnv, 'set-up', 'its first container', (pod) => statusOf(pod, 'fetch').state.terminated);
    expect(causes(await answer(testEnv, 'set-up'))).not.toContain('unknown-sidecar');
    await paste(told);
    await explainedAs(testEnv, 'job/etl', 'job-failed');
  });

  test('a postStart hook that hangs, a sidecar in back-off and a port from envFrom are each named', async ({
    testEnv,
  }) => {
    await testEnv.api('POST', `/api/v1/namespaces/${testEnv.namespace}/configmaps`, {
      metadata: { name: 'sql' },
      data: { CSQL_PROXY_ADMIN_PORT: '9092' },
    });
    await Promise.all([
      startBoth(testEnv, { stuckAfter: 1 }),
      runPod(testEnv, 'hook', [
        container('proxy', 'sleep 600', { lifecycle: { postStart: { exec: { command: ['sleep', '100'] } } } }),
        app(),
      ]),
      runPod(testEnv, 'back-off', [container('linkerd-proxy', 'echo no identity; exit 1'), app()], {
        restartPolicy: 'OnFailure',
      }),
      runPod(testEnv, 'port', [
        httpSidecar('cloud-sql-proxy', 9092, 'POST /quitquitquit', { envFrom: [{ configMapRef: { name: 'sql' } }] }),
        app(),
      ]),
    ]);
    expect(await explainedAs(testEnv, 'pod/hook', 'post-start-hangs')).toContain(
      'The postStart hook of container proxy has not returned',
    );
    await untilPod(
      testEnv,
      'back-off',
      'a pause',
      (pod) => statusOf(pod, 'linkerd-proxy')?.restartCount >= 2 && !statusOf(pod, 'linkerd-proxy').state.running,
    );
    expect((await answer(testEnv, 'back-off')).findings).toMatchObject([
      { cause: 'sidecar-restarting', log: ['no identity'] },
    ]);
    expect(await explainedAs(testEnv, 'pod/port', 'sidecar-stop-failed')).toContain(
      'cannot read a CSQL_PROXY_ADMIN_PORT that comes from a Secret or a ConfigMap',
    );
  });

  test('a missing Secret, ConfigMap or key is named, and the command supplies it', async ({ testEnv }) => {
    await testEnv.api('POST', `/api/v1/namespaces/${testEnv.namespace}/secrets`, { metadata: { name: 'present' } });
    const needing = (valueFrom) => [app('true', { env: [{ name: 'A', valueFrom }] })];
    const volumes = [{ name: 'files', configMap: { name: 'settings', items: [{ key: 'app.ini', path: 'app.ini' }] } }];
    await runPod(testEnv, 'secret', needing({ secretKeyRef: { name: 'db', key: 'password' } }));
    await runPod(testEnv, 'key', needing({ secretKeyRef: { name: 'present', key: 'token' } }));
    await runPod(testEnv, 'files', [app('true', { volumeMounts: [{ name: 'files', mountPath: '/files' }] })], {
      volumes,
    });
    const pods = Object.entries({ secret: 'container-waiting', key: 'container-waiting', files: 'set-up-failed' });
    for (const [name, cause] of pods) await paste(await explainedAs(testEnv, `pod/${name}`, cause));
    for (const [name] of pods) await untilPhase(testEnv, name, 'Succeeded');
  });

  test("an image that cannot be pulled has the registry's answer, and a kill for memory the limit", async ({
    testEnv,
  }) => {
    const { host, port } = await startRegistry(testEnv.workDir);
    const forwarder = await reachHost(testEnv.workDir.processes, cluster.dir, port);
    testEnv.afterwards(() => forwarder.close());
    await runPod(testEnv, 'image', [app('true', { image: `${host}/web:absent` })]);
    await runPod(testEnv, 'memory', [
      app('sleep 2; exec tail /dev/zero', { resources: { limits: { memory: '24Mi' } } }),
    ]);
    expect(await explainedAs(testEnv, 'pod/image', 'container-waiting')).toMatch(
      /cannot be pulled: .*web:absent: not found\nNext: +The registry has no such image/,
    );
    expect(await explainedAs(testEnv, 'pod/memory', 'failed')).toContain('(OOMKilled), at its memory limit of 24Mi');
  });

  test('a probe that kills a slow container, or a slow native sidecar, is named with its answer and its time', async ({
    testEnv,
  }) => {
    const slow = (name, more) => container(name, 'trap "exit 0" TERM; sleep 600 & wait', more);
    const probe = { httpGet: { port: 8080 }, initialDelaySeconds: 1, periodSeconds: 1, failureThreshold: 2 };
    await runPod(testEnv, 'live', [slow('app', { livenessProbe: probe })], ALWAYS);
    await runPod(testEnv, 'native', [app()], { initContainers: [slow('proxy', { ...ALWAYS, startupProbe: probe })] });
    for (const [name, words] of Object.entries({
      live: 'app is killed by its liveness',
      native: 'proxy is killed by its startup',
    })) {
      const told = await explainedAs(testEnv, `pod/${name}`, 'probe-kills');
      expect(told).toMatch(
        new RegExp(`${words} probe \\(HTTP GET :8080/\\), which allows it 3s .* probe failed: .*connection refused`),
      );
      expect(told).not.toContain('exit code 0');
    }
  });

  test("a command that does not exist has the runtime's message", async ({ testEnv }) => {
    await runPod(testEnv, 'p', [app('', { command: ['/srv/absent'] })], ALWAYS);
    expect(await explainedAs(testEnv, 'pod/p', 'crash-loop')).toMatch(
      /the runtime could not start it: .*"\/srv\/absent".*no such file/,
    );
    expect(Math.max(...(await explain(testEnv)).stdout.split('\n').map(({ length }) => length))).toBeLessThanOrEqual(
      240,
    );
  });
});
