import { sleep } from '@podtender/async';
import { InvalidObject, NotFound, NotSynced } from '@podtender/client';
import { RUNTIME_CLASSES, stateSubject } from '@podtender/contracts';
import { expect } from 'vitest';
import { answer } from '../support/api-proxy.ts';
import { test as base } from '../support/fixtures.ts';
import { eventually } from '../support/test-env.ts';

const CLASSES = '/apis/node.k8s.io/v1/runtimeclasses';

/** Classes and nodes are cluster-wide, so this test's have its own prefix, and its watcher sees only those. */
class Scene {
  constructor(testEnv) {
    this.testEnv = testEnv;
    this.own = (name) => `${testEnv.namespace}.${name}`;
    this.metadata = (name, labels) => ({ name: this.own(name), labels: { test: testEnv.namespace, ...labels } });
  }

  async startWatcher() {
    const entries = ['nodes', RUNTIME_CLASSES].map((resource) => ({
      resource,
      labelSelector: `test=${this.testEnv.namespace}`,
    }));
    this.watcher = await this.testEnv.start('watcher', {
      services: 'runtimeclass-cache',
      resourcesFile: this.testEnv.workDir.write('r.json', entries),
    });
  }

  async startReplicas() {
    this.replicas = await Promise.all(
      [1, 2].map(() => this.testEnv.start('runtimeclass-cache', { reviewInterval: '50ms' })),
    );
    this.client = await this.testEnv.client();
  }

  async start() {
    await Promise.all([this.startWatcher(), this.startReplicas()]);
    await Promise.all(this.replicas.map(({ ready }) => ready()));
  }

  addClass(name, handler, more) {
    return this.testEnv.api('POST', CLASSES, { metadata: this.metadata(name), handler, ...more });
  }

  removeClass(name) {
    return this.testEnv.api('DELETE', `${CLASSES}/${this.own(name)}`);
  }

  async addNode(name, handlers, labels) {
    await this.testEnv.api('POST', '/api/v1/nodes', {
      metadata: this.metadata(name, labels),
      spec: { unschedulable: true },
    });
    if (handlers) await this.setHandlers(name, handlers);
  }

  setHandlers(node, handlers) {
    return this.testEnv.api('PATCH', `/api/v1/nodes/${this.own(node)}/status`, {
      status: { runtimeHandlers: handlers.map((name) => ({ name })) },
    });
  }

  addGpuNodes() {
    return Promise.all([
      this.addNode('n1', ['runc', 'nvidia'], { gpu: 'true' }),
      this.addNode('n2', ['runc']),
      this.addNode('n3'),
    ]);
  }

  addPod(name, runtimeClass, node) {
    return this.testEnv.createPod(name, {
      spec: { runtimeClassName: this.own(runtimeClass), nodeName: node && this.own(node) },
    });
  }

  /** Waits until both replicas have looked at all that has happened. */
  async settle() {
    const witness = `witness-${Date.now()}`;
    await this.addClass(witness, 'none');
    await this.addNode(witness, ['other']);
    await this.addPod(witness, witness, witness);
    await eventually('both replicas to warn', () =>
      this.replicas.every((replica) => replica.log().includes(`pod ${witness}`)),
    );
  }

  async told() {
    const events = (await this.testEnv.busEvents()).filter(({ data }) => !data.name.startsWith('witness'));
    return events.map(({ type, data }) => `${data.name} ${type.split('.').at(-1)}`).sort();
  }

  async remove() {
    for (const path of ['/api/v1/nodes', CLASSES])
      await this.testEnv.api('DELETE', `${path}?labelSelector=test=${this.testEnv.namespace}`);
  }
}

const test = base.extend({
  scene: async ({ testEnv }, use) => {
    const scene = new Scene(testEnv);
    await use(scene);
    await scene.remove();
  },
});

/** The request and the local view, which must give the same answers. */
function bothWays(client) {
  const view = client.runtimeClassView();
  return { view, ways: [(name) => client.runtimeClass(name), async (name) => view.resolve(name)] };
}

test('a name gives its handler, overhead and scheduling; no name gives ""; an unknown one NotFound', async ({
  scene,
  testEnv,
}) => {
  const overhead = { podFixed: { cpu: '250m', memory: '120Mi' } };
  const scheduling = {
    nodeSelector: { kata: 'true' },
    tolerations: [{ key: 'kata', operator: 'Exists', effect: 'NoSchedule' }],
  };
  const name = scene.own('sandbox');
  await scene.addClass('sandbox', 'kata-containers', { overhead, scheduling });
  await scene.addPod('p', 'sandbox');
  await scene.start();
  const { view, ways } = bothWays(scene.client);
  await view.whenFresh();
  for (const resolve of ways) {
    expect([(await resolve()).handler, (await resolve('')).handler]).toEqual(['', '']);
    expect(await resolve(name)).toEqual({ name, handler: 'kata-containers', overhead, scheduling });
    await expect(resolve('phantom')).rejects.toSatisfy(
      (error) => error instanceof NotFound && error.message.includes('"phantom" not found'),
    );
  }
  await expect(scene.client.runtimeClass(7)).rejects.toMatchObject({
    code: 400,
    message: expect.stringMatching(/^name:/),
  });

  await testEnv.start('recovery');
  await testEnv.api('PATCH', `${CLASSES}/${name}`, { overhead: { podFixed: { cpu: '1' } } });
  await eventually('the edit', () => view.resolve(name).overhead.podFixed.cpu === '1');
  await scene.client.waitUntilRecovered();
  expect((await scene.client.applications()).items[0].requests).toEqual(overhead.podFixed);
});

test('before the marker a name is not synced, and after a marker with no classes it is not found', async ({
  scene,
  testEnv,
}) => {
  const clearFault = testEnv.proxy.fault(
    ({ kind, path }) => kind === 'list' && path === CLASSES,
    answer(500),
    Infinity,
  );
  await Promise.all([scene.startWatcher(), scene.startReplicas()]);
  const { view, ways } = bothWays(scene.client);
  await eventually('a replica to answer', () => ways[0](''));
  for (const resolve of ways) {
    await expect(resolve('sandbox')).rejects.toThrow(NotSynced);
    expect((await resolve('')).handler).toBe('');
  }
  expect((await testEnv.cli('runtime-class', 'sandbox')).code).toBe(3);

  clearFault();
  await Promise.all([view.whenFresh(), ...scene.replicas.map(({ ready }) => ready())]);
  for (const resolve of ways) await expect(resolve('sandbox')).rejects.toThrow(NotFound);
  expect((await testEnv.cli('runtime-class', 'sandbox')).code).toBe(1);
});

test('a class of the old shape is an invalid object, never the default, and stops no other', async ({
  scene,
  testEnv,
}) => {
  await scene.addClass('good', 'runc');
  await scene.start();
  const object = { metadata: { name: 'old', uid: 'u' }, spec: { runtimeHandler: 'runsc' } };
  await testEnv.bus.jetstream.publish(stateSubject(RUNTIME_CLASSES, object.metadata), JSON.stringify({ v: 1, object }));
  const { view, ways } = bothWays(scene.client);
  await view.whenFresh();
  for (const resolve of ways) {
    await eventually('the refusal', () =>
      resolve('old').then(
        () => false,
        (error) => error instanceof InvalidObject,
      ),
    );
    expect((await resolve(scene.own('good'))).handler).toBe('runc');
  }
});

test('nodes are supported, unsupported or unknown, and only the eligible are judged', async ({ scene, testEnv }) => {
  const scheduling = { nodeSelector: { gpu: 'true' } };
  await Promise.all([
    scene.addGpuNodes(),
    scene.addClass('any', 'nvidia'),
    scene.addClass('gpu', 'nvidia', { scheduling }),
  ]);
  await scene.addPod('p', 'gpu', 'n1');
  await scene.start();
  const [n1, n2, n3] = ['n1', 'n2', 'n3'].map((name) => [scene.own(name)]);

  expect(JSON.parse((await testEnv.cli('runtime-class', scene.own('any'), '-o', 'json')).stdout)).toEqual({
    name: scene.own('any'),
    handler: 'nvidia',
    overhead: null,
    scheduling: null,
    nodes: { supported: n1, unsupported: n2, unknown: n3 },
  });
  expect((await scene.client.runtimeClassSupport(scene.own('gpu'))).nodes).toEqual({
    supported: n1,
    unsupported: [],
    unknown: [],
  });
  expect((await testEnv.cli('runtime-class')).stdout).toMatch(/any +nvidia +- +1 +1 +1\n.*gpu +nvidia +- +1 +0 +0\n$/);
  await scene.settle();
  expect(await scene.told()).toEqual([]);
});

test('a pod on a node without its handler gets one warning, whatever the order of the list, until it is fixed', async ({
  scene,
  testEnv,
}) => {
  await Promise.all([scene.addGpuNodes(), scene.addClass('any', 'nvidia')]);
  await scene.setHandlers('n2', ['crun', 'runc', '']);
  await scene.start();
  await Promise.all([scene.addPod('unlucky', 'any', 'n2'), scene.addPod('unsure', 'any', 'n3')]);
  const { type, message } = await testEnv.kubeEvent('unlucky', 'RuntimeHandlerMissing');
  expect([
    type,
    ...[scene.own('any'), 'nvidia', scene.own('n2'), 'unlucky'].map((word) => message.includes(word)),
  ]).toEqual(['Warning', true, true, true, true]);

  await scene.setHandlers('n2', ['runc', '', 'crun']);
  await scene.settle();
  expect([await scene.told(), (await testEnv.kubeEvents('unlucky')).length]).toEqual([['unlucky unsupported'], 1]);
  expect((await testEnv.cli('runtime-class', scene.own('any'))).stdout).toMatch(
    /unlucky +Node \S+ lacks handler nvidia/,
  );
  await scene.setHandlers('n2', ['nvidia']);
  await testEnv.kubeEvent('unlucky', 'RuntimeClassWarningCleared');
});

test('pods of a deleted class are warned until they finish or it returns', async ({ scene, testEnv }) => {
  await scene.addClass('sandbox', 'kata');
  await Promise.all(
    ['finishes', 'stays'].map((name) =>
      scene.addPod(name, 'sandbox').then(() => testEnv.setStatus(name, { phase: 'Running' })),
    ),
  );
  await scene.start();
  await scene.settle();
  await scene.removeClass('sandbox');
  for (const name of ['finishes', 'stays'])
    expect((await testEnv.kubeEvent(name, 'RuntimeClassDeleted')).message).toContain('cannot get a new sandbox');
  await expect(scene.client.runtimeClass(scene.own('sandbox'))).rejects.toThrow(NotFound);

  await testEnv.setStatus('finishes', { phase: 'Succeeded' });
  await testEnv.kubeEvent('finishes', 'RuntimeClassWarningCleared');
  await scene.addClass('sandbox', 'kata');
  await scene.settle();
  expect(await scene.told()).toEqual(['finishes cleared', 'finishes deleted', 'stays cleared', 'stays deleted']);
});

base.for(['a watch', 'a relist', 'a first start'])(
  'a pod older than its recreated class is warned, when %s shows the change',
  async (how, { testEnv, onTestFinished }) => {
    const scene = new Scene(testEnv);
    onTestFinished(() => scene.remove());
    await scene.addClass('sandbox', 'kata-containers');
    await scene.addPod('old', 'sandbox');
    if (how === 'a first start') await sleep(1000);
    else await scene.start().then(() => scene.settle());
    if (how === 'a relist') await scene.watcher.stop();
    await scene.removeClass('sandbox');
    await scene.addClass('sandbox', 'runsc');
    await scene.addPod('new', 'sandbox');
    testEnv.proxy.fault('watch', answer(410), how === 'a relist' ? 3 : 0);
    if (how !== 'a watch') await (how === 'a relist' ? scene.startWatcher() : scene.start());

    const change =
      how === 'a first start' ? 'would use handler runsc' : 'would switch from handler kata-containers to runsc';
    expect((await testEnv.kubeEvent('old', 'RuntimeClassReplaced')).message).toContain(change);
    await scene.settle();
    expect((await scene.client.runtimeClass(scene.own('sandbox'))).handler).toBe('runsc');
    expect(await testEnv.kubeEvents('new')).toEqual([]);
  },
);
