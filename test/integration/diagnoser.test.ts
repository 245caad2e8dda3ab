import { freePort } from '@podtender/sandbox';
import { expect } from 'vitest';
import { answer } from '../support/api-proxy.ts';
import { nodeTest, test } from '../support/fixtures.ts';
import { incidentRecords as records, startAlertmanager, startReceiver } from '../support/sinks.ts';
import { app, runPod } from '../support/sidecar-pods.ts';
import { eventually } from '../support/test-env.ts';
import { workload } from './explain/scene.ts';

test('50 stuck pods are one alert, which outlives a kill and a wiped bus, and is resolved once', async ({
  testEnv,
}) => {
  const [pager, hook] = [await startReceiver(testEnv), await startReceiver(testEnv)];
  const settings = {
    alertmanagerUrl: await startAlertmanager(testEnv, pager),
    webhookUrl: `http://ada:hunter2@${hook.host}/t0ken`,
    alertLabels: 'cluster=prod',
  };
  testEnv.spawn('diagnoser');
  const [, first] = await Promise.all([
    testEnv.start('watcher', { services: 'diagnoser' }),
    testEnv.start('diagnoser', settings),
  ]);
  const path = await workload(testEnv, 'Deployment', 'web', [app()], {
    volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'absent' } }],
    schedulerName: 'none',
    spec: { replicas: 50 },
  });
  await eventually('all its pods to be counted', async () => (await first.metric('incident_pods')) === 50);
  const alerts = () => fetch(`${settings.alertmanagerUrl}/api/v2/alerts`).then((response) => response.json());
  await eventually('the pager and the webhook', () => pager.heard.length * hook.heard.length > 0);
  await eventually('the count', async () => (await alerts())[0].annotations.summary.includes('50 pods'));
  expect(await alerts()).toMatchObject([
    {
      labels: {
        alertname: 'PodtenderStuck',
        cluster: 'prod',
        namespace: testEnv.namespace,
        kind: 'deployment',
        name: 'web',
        cause: 'claim-missing',
      },
      annotations: { description: 'There is no claim absent.', next: 'Create it.' },
    },
  ]);
  expect(await testEnv.busEvents()).toMatchObject([{ type: 'io.podtender.incident.opened', id: hook.heard[0].id }]);

  // A kill between a delivery and its record rightly repeats that delivery.
  await eventually('the delivery to be recorded', async () =>
    (await records(testEnv)).some(
      ({ metadata }) => JSON.parse(metadata.annotations['podtender.io/incident']).told.webhook === 'opened',
    ),
  );
  await testEnv.crash(first);
  await testEnv.nats.wipe();
  const second = await testEnv.start('diagnoser', settings);
  await second.ready();
  await eventually(
    'it to have looked',
    async () => (await second.metric('work_steps_total{controller="incidents"')) > 0,
  );
  // The cure comes while no diagnoser runs.
  await testEnv.crash(second);
  await testEnv.api('PATCH', path, { spec: { replicas: 0 } });
  const third = await testEnv.start('diagnoser', settings);
  await eventually('the resolution', async () => pager.heard.length > 1 && (await records(testEnv)).length === 0);

  expect([pager.heard.map(({ status }) => status), await alerts()]).toEqual([['firing', 'resolved'], []]);
  expect(hook.heard.map(({ type, data }) => [type, data.incident])).toEqual(
    ['opened', 'resolved'].map((what) => [`io.podtender.incident.${what}`, hook.heard[0].data.incident]),
  );
  expect(hook.heard[0].headers).toMatchObject({
    'content-type': 'application/cloudevents+json',
    authorization: `Basic ${btoa('ada:hunter2')}`,
  });
  expect([first, second, third].map((each) => each.log()).join()).not.toMatch(/hunter2|t0ken/);
});

test('a sink that is down is named and told later, in order, and holds up no other; a failed read resolves nothing', async ({
  testEnv,
}) => {
  const hook = Object.assign(await startReceiver(testEnv), { isDown: true });
  const settings = {
    webhookUrl: `http://${hook.host}/`,
    alertmanagerUrl: `http://127.0.0.1:${await freePort()}`,
    maxIncidents: 1,
  };
  const [, diagnoser] = await Promise.all([
    testEnv.start('watcher', { services: 'diagnoser' }),
    testEnv.start('diagnoser', settings),
  ]);
  const path = await workload(testEnv, 'Job', 'etl', [app()], { serviceAccountName: 'nobody' });
  const told = (count) => eventually(`${count} events`, async () => (await testEnv.busEvents()).length === count);
  await told(1);
  await eventually('status to name both', async () =>
    /sink alertmanager fails: cannot reach.*ECONNREFUSED[^]*sink webhook fails: .* answered 503/.test(
      (await testEnv.cli('status')).stdout,
    ),
  );

  const calls = testEnv.proxy.calls.length;
  const clearFault = testEnv.proxy.fault(({ path }) => path.endsWith('/events'), answer(500), Infinity);
  await eventually(
    'failed reads',
    () => testEnv.proxy.calls.slice(calls).filter(({ path }) => path.endsWith('/events')).length > 3,
  );
  clearFault();
  await workload(testEnv, 'Job', 'second', [app()], { serviceAccountName: 'nobody' });
  await eventually('the bound', () => diagnoser.log().includes('raise --max-incidents'));
  expect(await testEnv.busEvents()).toHaveLength(1);

  await testEnv.api('DELETE', `${path}?propagationPolicy=Background`);
  await told(3);
  hook.isDown = false;
  await eventually('the webhook', () => hook.heard.length === 3);
  expect(hook.heard.map(({ type, data }) => `${type} ${data.name} ${data.cause}`)).toEqual(
    ['opened etl', 'resolved etl', 'opened second'].map((what) => `io.podtender.incident.${what} pods-refused`),
  );
});

test('a sink is reached through the proxy that the environment names', async ({ testEnv }) => {
  const proxy = await startReceiver(testEnv);
  // Nothing listens there, so only the proxy can answer.
  const host = `0.0.0.0:${await freePort()}`;
  testEnv.spawn('diagnoser');
  await Promise.all([
    testEnv.start('watcher', { services: 'diagnoser' }),
    testEnv.start('diagnoser', { webhookUrl: `http://${host}/` }, { env: { HTTP_PROXY: proxy.host } }),
  ]);
  await workload(testEnv, 'Job', 'etl', [app()], { serviceAccountName: 'nobody' });
  expect(await eventually('the proxy to hear', () => proxy.heard[0])).toMatchObject({
    type: 'io.podtender.incident.opened',
    headers: { host },
  });
});

nodeTest('an incident holds nothing that a container or its probe has printed', async ({ testEnv }) => {
  await Promise.all([testEnv.start('watcher', { services: 'diagnoser' }), testEnv.start('diagnoser')]);
  const livenessProbe = {
    exec: { command: ['sh', '-c', 'echo hunter$((1+1)); false'] },
    periodSeconds: 1,
    failureThreshold: 1,
  };
  await runPod(
    testEnv,
    'p',
    [app('echo hunter$((1+1)); sleep 600', { livenessProbe, terminationMessagePolicy: 'FallbackToLogsOnError' })],
    { restartPolicy: 'Always' },
  );
  const events = await eventually(
    'an incident',
    async () => (await testEnv.busEvents()).filter(({ data }) => data.cause === 'probe-kills')[0],
  );
  expect([
    events.data.why,
    JSON.stringify([await testEnv.busEvents(), await records(testEnv)]).includes('hunter2'),
  ]).toEqual([expect.stringContaining('Liveness probe failed.'), false]);
});
