// Each is made by the real controllers, and freed by the command that `explain` gives.
import { describe, expect } from 'vitest';
import { nodeTest as test } from '../../support/fixtures.ts';
import { app, container } from '../../support/sidecar-pods.ts';
import { eventually } from '../../support/test-env.ts';
import { answer, causes, explain, explainedAs, paste, untilWell, workload } from './scene.ts';

const serves = [app('sleep 600')];
const hasField = (testEnv, path, holds) =>
  eventually(`${path} to get on`, async () => holds((await testEnv.api('GET', path)).status));
/** A CronJob starts nothing before the next whole minute. */
const MINUTES = { timeoutMs: 160_000 };

describe.concurrent('a workload', { timeout: 240_000 }, () => {
  test('a CronJob names the Job that Forbid waits for, down to the claim that its pod lacks', async ({ testEnv }) => {
    const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: 'reports' } }];
    await workload(testEnv, 'CronJob', 'nightly', serves, { volumes, spec: { concurrencyPolicy: 'Forbid' } });
    const hung = await workload(testEnv, 'CronJob', 'hung', serves, { spec: { concurrencyPolicy: 'Forbid' } });
    expect(await explainedAs(testEnv, 'cj/nightly', 'cronjob-blocked', MINUTES)).toMatch(
      /has been stuck[^]*Forbid, so it waits for Job (nightly-\d+)[^]*Pod: +\1-\w+\nWhy: +In Job \1: There is no claim reports/,
    );
    expect((await explain(testEnv)).stdout).toMatch(/cronjob\/nightly .*waits for Job nightly-.*no claim reports/);

    const { lastScheduleTime } = (await testEnv.api('GET', hung)).status;
    await paste(await explainedAs(testEnv, 'cj/hung', 'cronjob-blocked'));
    await hasField(testEnv, hung, (status) => status.lastScheduleTime > lastScheduleTime);
  });

  test('a CronJob that is suspended, or has missed its deadline, says so', async ({ testEnv }) => {
    const late = await workload(testEnv, 'CronJob', 'late', [app()], { spec: { startingDeadlineSeconds: 0 } });
    const paused = await workload(testEnv, 'CronJob', 'paused', [app()], { spec: { suspend: true } });
    const told = await explainedAs(testEnv, 'cronjob/late', 'cronjob-missed', MINUTES);
    expect([told, (await answer(testEnv)).items.map(({ name }) => name)]).toEqual([
      expect.stringContaining('startingDeadlineSeconds'),
      ['late'],
    ]);
    await Promise.all([paste(told), paste(await explainedAs(testEnv, 'cronjobs.batch/paused', 'suspended'))]);
    for (const path of [late, paused]) await hasField(testEnv, path, ({ lastScheduleTime }) => lastScheduleTime);
  });

  test('every kind whose pods are refused names the account, and is listed once', async ({ testEnv }) => {
    const kinds = {
      deploy: 'Deployment',
      sts: 'StatefulSet',
      ds: 'DaemonSet',
      rs: 'ReplicaSet',
      rc: 'ReplicationController',
      job: 'Job',
    };
    const pod = { serviceAccountName: 'nobody', nodeSelector: { 'podtender.io/sandbox': 'true' } };
    await Promise.all(Object.entries(kinds).map(([name, kind]) => workload(testEnv, kind, name, serves, pod)));
    const listed = await eventually('all to be listed', async () => {
      const { items } = await answer(testEnv);
      return items.length === 6 && items;
    });
    expect(listed.map((item) => `${item.kind} ${causes(item)}`).sort()).toEqual(
      Object.values(kinds)
        .map((kind) => `${kind.toLowerCase()} pods-refused`)
        .sort(),
    );
    expect((await answer(testEnv, 'ds,sts', '-l', 'app in (ds,job)')).items.map(({ name }) => name)).toEqual(['ds']);
    await paste(await explainedAs(testEnv, 'ds/ds', 'pods-refused'));
    for (const name of Object.keys(kinds)) await untilWell(testEnv, `${name}/${name}`);
    expect(await explain(testEnv)).toMatchObject({ stdout: '', stderr: expect.stringContaining('Nothing is stuck') });
  });

  test('a quota is named and raised by enough, and a policy is named', async ({ testEnv }) => {
    const quotas = `/api/v1/namespaces/${testEnv.namespace}/resourcequotas`;
    await testEnv.api('POST', quotas, { metadata: { name: 'budget' }, spec: { hard: { 'requests.memory': '10Mi' } } });
    await hasField(testEnv, `${quotas}/budget`, ({ used }) => used);
    const small = [app('sleep 600', { resources: { requests: { memory: '10Mi' } } })];
    const web = await workload(testEnv, 'Deployment', 'web', small, { spec: { replicas: 3 } });
    await hasField(testEnv, web, ({ replicas }) => replicas === 1);
    await paste(
      await explainedAs(testEnv, 'deploy/web', 'pods-refused', {
        holds: ({ why }) => why.includes('exceeded quota: budget'),
      }),
    );
    await hasField(testEnv, web, ({ replicas }) => replicas === 3);

    await testEnv.api('PATCH', `/api/v1/namespaces/${testEnv.namespace}`, {
      metadata: { labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } },
    });
    await workload(testEnv, 'StatefulSet', 'db', small);
    expect(
      await explainedAs(testEnv, 'sts/db', 'pods-refused', { holds: ({ why }) => why.includes('PodSecurity') }),
    ).toContain('meet the restricted:latest standard');
  });

  test("a Job that is Pending has its pod's cause, and one that has failed its exit code, its log and a next step", async ({
    testEnv,
  }) => {
    await workload(testEnv, 'Job', 'pending', [app()], { nodeSelector: { pool: 'gpu' } });
    await workload(testEnv, 'Job', 'failed', [container('etl', 'echo no such table; exit 7')], {
      spec: { backoffLimit: 0 },
    });
    await workload(testEnv, 'Job', 'typo', [app('', { command: ['pyhton'] })]);
    expect(await explainedAs(testEnv, 'job/pending', 'unschedulable')).toContain(
      'No node has the labels that it selects (pool=gpu)',
    );
    expect(await explainedAs(testEnv, 'job/failed', 'job-failed')).toMatch(
      /failed .* ago[^]*BackoffLimitExceeded.*etl has failed with exit code 7.\nLog: .*\n +no such table\nNext: +Fix the error[^]*does not run again/,
    );
    expect(await explainedAs(testEnv, 'job/typo', 'job-retrying')).toMatch(
      /could not start it.*"pyhton": executable file not found[^]*Correct its command/,
    );
    expect((await answer(testEnv, '-l', 'app=failed')).items.map(causes)).toEqual([['job-failed']]);
  });

  test('a StatefulSet that was rolled back names the pod to delete', async ({ testEnv }) => {
    const path = await workload(testEnv, 'StatefulSet', 'db', serves);
    await hasField(testEnv, path, ({ readyReplicas }) => readyReplicas === 1);
    await workload(testEnv, 'StatefulSet', 'db', [app('', { image: 'Not An Image' })]);
    await explainedAs(testEnv, 'sts/db', 'container-waiting');
    await workload(testEnv, 'StatefulSet', 'db', serves);
    const told = await explainedAs(testEnv, 'sts/db', 'outdated-pod');
    expect(told).not.toContain('InvalidImageName');
    await paste(told);
    await hasField(testEnv, path, ({ readyReplicas }) => readyReplicas === 1);
  });
});
