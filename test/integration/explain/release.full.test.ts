// `explain` and `wait` with a whole release as the unit.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { sleep } from '@podtender/async';
import { writeKubeconfig } from '@podtender/sandbox';
import { describe, expect } from 'vitest';
import { stringify } from 'yaml';
import { claim, container, deployment, IDLE, job, object, service, web } from '../../scenarios/manifests.ts';
import { answer as refusal } from '../../support/api-proxy.ts';
import { nodeTest, test } from '../../support/fixtures.ts';
import { kubectl, succeeds } from '../../support/helm.ts';
import { eventually, execute, PODTENDER } from '../../support/test-env.ts';
import { answer, applied, explain, wait } from './scene.ts';

const NEEDS_DB = { envFrom: [{ secretRef: { name: 'db' } }] };
const idle = (name) => deployment(name, container(name, IDLE), { spec: { replicas: 0 } });

async function throughProxy(testEnv) {
  const { namespace } = testEnv;
  await succeeds(
    kubectl(
      'create',
      'rolebinding',
      'viewer',
      '-n',
      namespace,
      '--clusterrole=view',
      `--serviceaccount=${namespace}:default`,
    ),
  );
  const { status } = await testEnv.api('POST', `/api/v1/namespaces/${namespace}/serviceaccounts/default/token`, {
    spec: {},
  });
  const endpoint = { server: `https://127.0.0.1:${testEnv.proxy.port}` };
  return ['--kubeconfig', writeKubeconfig(testEnv.workDir.data('viewer'), endpoint, { token: status.token })];
}

describe.concurrent('a release', () => {
  nodeTest('has one entry for each root cause, with what it holds up, however it is named', async ({ testEnv }) => {
    const file = await applied(
      testEnv,
      ...[service('web', 80), web(IDLE, NEEDS_DB), deployment('worker', container('worker', IDLE, NEEDS_DB))],
      ...[claim('uploads', { storageClassName: 'absent' }), object('v1', 'ConfigMap', 'settings'), idle('spare')],
    );
    const holds = async (...args) =>
      (await answer(testEnv, ...args)).causes.map(({ cause, holds: held }) => `${cause} ${held.sort().join()}`);
    await eventually('both to lack the Secret', async () =>
      (await holds('--all')).join().includes('web,deployment/worker'),
    );
    expect(
      await Promise.all([
        holds('-f', file),
        holds('--all'),
        holds('-l', 'app=worker'),
        holds('svc/web', 'deploy/spare'),
      ]),
    ).toEqual([
      ['container-waiting deployment/web,deployment/worker,service/web', 'claim-unbound pvc/uploads'],
      ['container-waiting deployment/web,deployment/worker', 'claim-unbound pvc/uploads'],
      ['container-waiting deployment/worker'],
      ['container-waiting service/web'],
    ]);
    const { code, stdout } = await explain(testEnv, '-f', file, '--exit-code');
    expect([code, stdout.split('\n')[0], stdout.match(/^Holds:/gm).length]).toEqual([
      4,
      expect.stringMatching(/^service\/web, deployment\/web and deployment\/worker are stuck: .*secret "db" not found/),
      2,
    ]);
    await applied(testEnv, object('v1', 'Secret', 'db'));
    expect((await wait(testEnv, '-f', file, '--except', 'pvc/uploads').ended).code).toBe(0);
  });

  test('is read from a folder as people save it, from standard input and through kustomize', async ({ testEnv }) => {
    await applied(testEnv, idle('web'), idle('worker'));
    const folder = testEnv.workDir.data('k8s');
    mkdirSync(join(folder, 'unused'), { recursive: true });
    writeFileSync(
      join(folder, 'all.YML'),
      `\uFEFF---\n${stringify(idle('web'))}---\n---\n${stringify(idle('worker'))}`.replaceAll('\n', '\r\n'),
    );
    writeFileSync(join(folder, 'unused', 'spare.yaml'), stringify(idle('spare')));
    const overlay = testEnv.workDir.write('overlay/kustomization.yaml', { resources: ['web.yaml'] });
    testEnv.workDir.write('overlay/web.yaml', idle('web'));
    const piped = wait(testEnv, '-f', '-');
    piped.stdin.end(stringify(idle('worker')));
    const others = [['-f', folder], ['-f', folder, '-R'], ['-k', join(overlay, '..')], ['-f', '/dev/zero'], ['--all']];
    const ended = await Promise.all([piped, ...others.map((args) => wait(testEnv, ...args))].map((each) => each.ended));
    expect(
      ended.map(({ code, output }) => [
        code,
        output.match(/\w+(?=: done)|spare is not in|larger than 16 MiB/g)?.slice(0, 3),
      ]),
    ).toEqual([
      [0, ['worker']],
      [0, ['web', 'worker']],
      [4, ['web', 'worker', 'spare is not in']],
      [0, ['web']],
      [2, ['larger than 16 MiB']],
      [0, ['web', 'worker']],
    ]);
  });

  nodeTest(
    'names an unknown kind, an object that was never applied and a broken document, and still waits for the rest',
    async ({ testEnv }) => {
      const etl = job('etl', container('etl', 'sleep 3'));
      await applied(testEnv, etl);
      const documents = [etl, object('example.com/v1', 'Widget', 'w'), object('v1', 'Secret', 'db'), idle('web')];
      const file = testEnv.workDir.write(
        'all.yaml',
        `${documents.map((each) => stringify(each)).join('---\n')}---\npassword: "hunter2\n`,
      );
      const { code, output } = await wait(testEnv, '-f', file, '-o', 'json').ended;
      const { items } = JSON.parse(output.slice(output.indexOf('{\n')));
      expect([code, items.map(({ kind, outcome, cause }) => `${kind} ${cause ?? outcome}`).sort()]).toEqual([
        4,
        ['deployment not-found', 'document manifest-unreadable', 'job done', 'secret not-found', 'widget unknown-kind'],
      ]);
      expect(output).not.toContain('hunter2');
    },
  );

  nodeTest(
    'judges a custom resource by its conditions, and follows it to the pods that it owns',
    async ({ testEnv }) => {
      const group = `${testEnv.namespace}.example.com`;
      const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
      const versions = [{ name: 'v1', served: true, storage: true, schema, subresources: { status: {} } }];
      const names = { plural: 'caches', kind: 'Cache', shortNames: [testEnv.namespace] };
      const crd = object('apiextensions.k8s.io/v1', 'CustomResourceDefinition', `caches.${group}`, {
        spec: { group, scope: 'Namespaced', names, versions },
      });
      expect((await wait(testEnv, '-f', await applied(testEnv, crd)).ended).code).toBe(0);
      const caches = `/apis/${group}/v1/namespaces/${testEnv.namespace}/caches`;
      const { metadata } = await testEnv.api(
        'POST',
        caches,
        object(`${group}/v1`, 'Cache', 'c', { spec: { size: 1 } }),
      );
      const report = (type, status, observedGeneration = 1) =>
        testEnv.api('PATCH', `${caches}/c/status`, {
          status: { observedGeneration, conditions: [{ type, status, reason: 'Members', message: '0 of 1' }] },
        });
      await report('Ready', 'False');
      const ownerReferences = [
        { apiVersion: `${group}/v1`, kind: 'Cache', name: 'c', uid: metadata.uid, controller: true },
      ];
      await applied(testEnv, { ...web(IDLE, NEEDS_DB), metadata: { name: 'web', ownerReferences } });
      const waiting = wait(testEnv, `${testEnv.namespace}/c`);
      await waiting.says('secret "db" not found');
      expect((await explain(testEnv, `cache.${group}/c`)).stdout).toMatch(
        /^cache\/c .*secret "db" not found[^]*not ready: Members: 0 of 1/,
      );
      await testEnv.api('PATCH', `${caches}/c`, { spec: { size: 2 } });
      await report('Ready', 'True');
      await waiting.says('has not seen its last change');
      await report('Ready', 'True', 2);
      expect((await waiting.ended).code).toBe(0);
      await report('Stalled', 'True', 2);
      expect(await wait(testEnv, `caches.${group}/c`).ended).toEqual({
        code: 4,
        output: expect.stringContaining('is stalled'),
      });
    },
  );

  test('is watched and not polled, also across a broken watch, and polled only for one who may not watch', async ({
    testEnv,
  }) => {
    const names = Array.from({ length: 50 }, (_, index) => `app-${index}`);
    const held = names.map((name) => job(name, container('app', 'true'), { spec: { suspend: true } }));
    const [file, flags] = [await applied(testEnv, ...held), await throughProxy(testEnv)];
    const waiting = wait(testEnv, '-f', file, ...flags);
    await waiting.says('job/app-49: It is suspended');
    await sleep(1500);
    const { calls } = testEnv.proxy;
    const atRest = calls.length;
    await sleep(3000);
    expect([atRest < 30, calls.length]).toEqual([true, atRest]);

    const allow = testEnv.proxy.fault('watch', refusal(403), Infinity);
    testEnv.proxy.endWatches();
    const jobs = `/apis/batch/v1/namespaces/${testEnv.namespace}/jobs`;
    await testEnv.api('DELETE', `${jobs}/app-7`);
    await waiting.says('job/app-7 is not in the namespace');
    allow();
    await testEnv.api('DELETE', jobs);
    expect((await waiting.ended).code).toBe(4);
  });

  test('is never said to be healthy when it could not be looked at', async ({ testEnv }) => {
    const flags = await throughProxy(testEnv);
    const misspelt = await explain(testEnv, '-n', `${testEnv.namespace}x`);
    const restore = testEnv.proxy.fault(({ path }) => path.endsWith('/jobs'), refusal(403), Infinity);
    const partial = await explain(testEnv, '--exit-code', ...flags);
    restore();
    testEnv.proxy.fault(() => true, refusal(404), Infinity);
    expect([misspelt, partial, await explain(testEnv, ...flags)]).toMatchObject([
      { code: 1, stderr: expect.stringContaining('there is no namespace') },
      { code: 3, stderr: expect.stringMatching(/^Not everything could be read[^]*may not read jobs/) },
      { code: 1, stderr: expect.stringContaining('answered 404') },
    ]);
  });

  test('is shown on a terminal as one line for each object, redrawn in place', async ({ testEnv }) => {
    const file = await applied(testEnv, idle('web'), job('etl', container('etl', 'true'), { spec: { suspend: true } }));
    const command = `stty cols 100 rows 30; "$NODE" "$CLI" wait -n ${testEnv.namespace} -f "$FILE" --timeout=60s`;
    const env = {
      KUBECONFIG: testEnv.cluster.kubeconfig,
      NODE: process.execPath,
      CLI: PODTENDER,
      FILE: file,
      TERM: 'xterm',
      NO_COLOR: '1',
    };
    const screen = testEnv.workDir.data('screen');
    const running = execute('script', ['-qefc', command, screen], { env });
    await eventually('the first lines', () => readFileSync(screen, 'utf8').includes('suspended'));
    await testEnv.api('DELETE', `/apis/batch/v1/namespaces/${testEnv.namespace}/jobs/etl`);
    const [first, second] = (await running).stdout.split('\u001b[2A');
    expect([first, second]).toEqual([
      expect.stringMatching(/✓ deployment\/web {2}done.*\r\n… job\/etl {9}It is suspended/),
      expect.stringMatching(/✓ deployment\/web {2}done.*\r\n… job\/etl /),
    ]);
  });
});
