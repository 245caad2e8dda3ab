import { expect } from 'vitest';
import { nodeTest, test } from '../support/fixtures.ts';
import { app, runPod } from '../support/sidecar-pods.ts';
import { eventually } from '../support/test-env.ts';

async function start(testEnv) {
  const [, recovery] = await Promise.all([testEnv.start('watcher'), testEnv.start('recovery')]);
  await recovery.ready();
  return (name, expected) =>
    eventually(`${name} to be as expected`, async () => {
      expect((await testEnv.states('applications.podtender.io'))[name].object).toMatchObject(expected);
      return true;
    });
}

nodeTest(
  'an Indexed Job with a failed index is Failed, and a step that succeeds on a retry is Succeeded',
  async ({ testEnv }) => {
    const becomes = await start(testEnv);
    const template = {
      spec: { restartPolicy: 'Never', containers: [app('test $JOB_COMPLETION_INDEX = 1 && sleep 3')] },
    };
    const spec = { completionMode: 'Indexed', completions: 2, parallelism: 2, backoffLimitPerIndex: 0, template };
    await testEnv.api('POST', `/apis/batch/v1/namespaces/${testEnv.namespace}/jobs`, {
      metadata: { name: 'shards' },
      spec,
    });
    for (const [attempt, script] of ['false', 'sleep 3'].entries()) {
      const annotations = { 'workflows.argoproj.io/node-name': `nightly[0].load(${attempt})` };
      await runPod(testEnv, `load-${attempt}`, [app(script)], {
        labels: { 'workflows.argoproj.io/workflow': 'nightly' },
        annotations,
      });
    }
    await becomes('job:shards', { state: 'Failed', pods: { failed: 1, succeeded: 1 } });
    await becomes('workflow:nightly', { state: 'Succeeded', pods: { failed: 1, succeeded: 1 } });
  },
);

// The sandbox's kubelet cannot resize a pod, so the test writes its status.
test('a pod that is resized in place counts as the scheduler counts it', async ({ testEnv }) => {
  const becomes = await start(testEnv);
  const containers = (cpu) => [{ name: 'app', image: 'app:1', resources: { requests: { cpu } } }];
  const given = (cpu, conditions = []) =>
    testEnv.setStatus('p', {
      phase: 'Running',
      conditions,
      containerStatuses: containers(cpu).map((each) => ({
        ...each,
        imageID: '',
        ready: true,
        restartCount: 0,
        allocatedResources: { cpu },
      })),
    });
  const resize = (cpu) =>
    testEnv.kube.send({
      method: 'PATCH',
      path: `${testEnv.pods}/p/resize`,
      body: { spec: { containers: containers(cpu) } },
      contentType: 'application/strategic-merge-patch+json',
    });
  await testEnv.createPod('p', { labels: { applicationId: 'a' }, spec: { containers: containers('2') } });
  await given('2');
  await resize('1');
  await testEnv.state('p', ({ object }) => object.spec.containers[0].resources.requests.cpu === '1');
  await testEnv.label('p', { queue: 'shrinking' });
  await becomes('a', { queue: 'shrinking', requests: { cpu: '2' } });
  await given('1');
  await becomes('a', { requests: { cpu: '1' } });
  expect((await testEnv.state('p')).object.status.containerStatuses[0].resources).toBeUndefined();
  await resize('64');
  await becomes('a', { requests: { cpu: '64' } });
  await given('1', [{ type: 'PodResizePending', status: 'True', reason: 'Infeasible' }]);
  await becomes('a', { requests: { cpu: '1' } });
});
