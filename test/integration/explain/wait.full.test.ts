// What `wait` must neither pass nor fail too soon, on the real node.
import { describe, expect } from 'vitest';
import {
  container,
  daemonSet,
  deployment,
  IDLE,
  job,
  SERVE,
  service,
  statefulSet,
  web,
} from '../../scenarios/manifests.ts';
import { nodeTest as test } from '../../support/fixtures.ts';
import { eventually } from '../../support/test-env.ts';
import { applied, explainedAs, paste, wait } from './scene.ts';

const LONG = '--timeout=5m';
const SLOW_DATABASE = [
  service('db', 5432),
  deployment(
    'db',
    container('db', 'sleep 70; exec httpd -f -p 5432', {
      readinessProbe: { tcpSocket: { port: 5432 }, periodSeconds: 2 },
    }),
  ),
];
const needing = (script) =>
  web(`${script} || exit 1; touch /tmp/up; ${IDLE}`, {
    readinessProbe: { exec: { command: ['test', '-e', '/tmp/up'] }, periodSeconds: 1 },
  });
const podsOf = async (testEnv) => (await testEnv.api('GET', testEnv.pods)).items;

describe.concurrent('wait', { timeout: 360_000 }, () => {
  test('passes an application that exits until its database is up, whether or not it waits for that too', async ({
    testEnv,
  }) => {
    await applied(testEnv, ...SLOW_DATABASE, needing('nc -w 2 db 5432 </dev/null'));
    const ended = await Promise.all(
      [['deploy/web', 'deploy/db'], ['deploy/web']].map((names) => wait(testEnv, LONG, ...names).ended),
    );
    const restarts = (await podsOf(testEnv)).map(({ status }) => status.containerStatuses[0].restartCount);
    expect([ended.map(({ code }) => code), Math.max(...restarts) > 3]).toEqual([[0, 0], true]);
  });

  test('fails an application that still exits once its database is up', async ({ testEnv }) => {
    await applied(testEnv, ...SLOW_DATABASE, needing('{ echo wrong password; false; }'));
    expect(await wait(testEnv, LONG, '--all').ended).toEqual({
      code: 4,
      output: expect.stringMatching(
        /deployment\/db: done[^]*\ndeployment\/web has failed: [^]*Log: .*\n +wrong password/,
      ),
    });
  });

  test('fails a pod that dies a few seconds after it is ready, with its log', async ({ testEnv }) => {
    await applied(testEnv, web('sleep 3; echo SECRET_KEY is not set; exit 1'));
    expect(await wait(testEnv, 'deploy/web', '--stable-for=10s').ended).toEqual({
      code: 4,
      output: expect.stringMatching(/Log: .*\n +SECRET_KEY is not set/),
    });
  });

  test('does not pass a pod whose liveness probe fails, and names the probe before its first kill', async ({
    testEnv,
  }) => {
    const livenessProbe = { httpGet: { port: 8080, path: '/alive' }, periodSeconds: 3, failureThreshold: 100 };
    await applied(testEnv, web(SERVE, { livenessProbe }));
    expect(await wait(testEnv, 'deploy/web', '--stable-for=10s', '--timeout=45s').ended).toEqual({
      code: 4,
      output: expect.stringMatching(
        /Gave up[^]*liveness probe \(HTTP GET :8080\/alive\).*404.*does not declare the port 8080/,
      ),
    });
  });

  test('with --for old-pods-gone lasts until an old pod that is slow to stop has gone', async ({ testEnv }) => {
    const slow = (build) => web(`echo ${build}; sleep 9999; true`, {}, { terminationGracePeriodSeconds: 40 });
    await wait(testEnv, '-f', await applied(testEnv, slow(1))).ended;
    await applied(testEnv, slow(2));
    const gone = wait(testEnv, 'deploy/web', '--for=old-pods-gone');
    expect([(await wait(testEnv, 'deploy/web').ended).code, (await podsOf(testEnv)).length]).toEqual([0, 2]);
    await gone.says('of an earlier template is still stopping');
    expect((await gone.ended).code).toBe(0);
    expect((await podsOf(testEnv)).filter(({ status }) => status.phase === 'Running')).toHaveLength(1);
  });

  test.for([
    ['sts', statefulSet],
    ['ds', daemonSet],
  ])('says that a %s with OnDelete waits for its pods to be deleted', async ([kind, make], { testEnv }) => {
    const pod = { nodeSelector: { 'podtender.io/sandbox': 'true' }, spec: { updateStrategy: { type: 'OnDelete' } } };
    const build = (number) => applied(testEnv, make('db', container('db', `echo ${number}; ${IDLE}`), pod));
    expect((await wait(testEnv, '-f', await build(1)).ended).code).toBe(0);
    await build(2);
    const waiting = wait(testEnv, `${kind}/db`);
    await waiting.says('Its updateStrategy is OnDelete, so 1 of its 1 pod will keep the old template');
    await testEnv.api('DELETE', testEnv.pods);
    expect((await waiting.ended).code).toBe(0);
  });

  test.for([
    ['true', 0, 'complete'],
    ['test $JOB_COMPLETION_INDEX != 29', 4, 'failed'],
  ])(
    'gives the result of a Job of 30 pods that run `%s`, although it is deleted as it ends',
    async ([script, code, words], { testEnv }) => {
      const spec = { completions: 30, parallelism: 5, completionMode: 'Indexed', ttlSecondsAfterFinished: 0 };
      await applied(testEnv, job('etl', container('etl', script), { spec }));
      expect(await wait(testEnv, 'job/etl', LONG).ended).toEqual({ code, output: expect.stringContaining(words) });
    },
  );

  test('after a quota is raised, explain says that the controller is backing off, and how to wake it', async ({
    testEnv,
  }) => {
    const quotas = `/api/v1/namespaces/${testEnv.namespace}/resourcequotas`;
    await testEnv.api('POST', quotas, { metadata: { name: 'small' }, spec: { hard: { pods: '0' } } });
    await eventually('the quota', async () => (await testEnv.api('GET', `${quotas}/small`)).status.used);
    await applied(testEnv, web(IDLE));
    // By then the controller's pauses are longer than the rest of the test.
    await wait(testEnv, 'deploy/web', '--timeout=90s').ended;
    await testEnv.api('PATCH', `${quotas}/small`, { spec: { hard: { pods: '1' } } });
    await eventually(
      'the new quota',
      async () => (await testEnv.api('GET', `${quotas}/small`)).status.hard.pods === '1',
    );
    const told = await explainedAs(testEnv, 'deploy/web', 'pods-refused');
    expect(told).toMatch(/^.*The quota small has room now(?![^]*raise it)/);
    await paste(told);
    await eventually('its pod', async () => (await podsOf(testEnv)).length === 1, 20_000);
  });
});
