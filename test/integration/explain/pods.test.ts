import { DEMO_IMAGE } from '@podtender/manifests';
import { apply, writeKubeconfig } from '@podtender/sandbox';
import { expect } from 'vitest';
import { cluster, nodeTest, test } from '../../support/fixtures.ts';
import { kubectl, render, scratchFile, succeeds } from '../../support/helm.ts';
import {
  app,
  container,
  runPod,
  sidecar,
  startBoth,
  statusOf,
  untilPhase,
  untilPod,
} from '../../support/sidecar-pods.ts';
import { httpSidecar } from '../../support/stand-ins.ts';
import { eventually, podtender } from '../../support/test-env.ts';
import { addNode, answer, causes, ended, explain, explainWithBus, podIn, running, workload } from './scene.ts';

nodeTest(
  'an unknown sidecar gets the command that names it, which ends the pod and shows in its history',
  async ({ testEnv }) => {
    await Promise.all([
      startBoth(testEnv),
      runPod(testEnv, 'p', [sidecar('logs'), app()]),
      runPod(testEnv, 'meshed', [httpSidecar('linkerd-proxy', 4191, 'none'), app('sleep 1')]),
    ]);
    await untilPod(
      testEnv,
      'p',
      'its work',
      (pod) => pod.status.phase === 'Running' && statusOf(pod, 'app').state.terminated,
    );
    const before = await explainWithBus(testEnv, 'p', '--exit-code');
    expect(before).toMatchObject({ code: 4, stderr: '' });
    expect(before.stdout).toContain('app has ended, but logs still runs and is not a known sidecar.');

    await succeeds(kubectl(.../kubectl (annotate .*)/.exec(before.stdout)[1].split(' ')));
    await untilPhase(testEnv, 'p', 'Succeeded');
    await testEnv.kubeEvent('p', 'SidecarStopped');
    const history =
      /not stuck: it has succeeded.\n\nHistory: .* ago .*stopping sidecar logs.*\n.* ago .*logs has stopped.*0\n$/;
    expect(await explain(testEnv, 'p', '--exit-code')).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(history),
    });

    await testEnv.kubeEvent('meshed', 'SidecarStuck');
    expect((await explain(testEnv, 'meshed')).stdout).toMatch(
      /Why: .*linkerd-proxy has not stopped: .*404.*proxy-admin-shutdown/,
    );

    // The bus remembers what Kubernetes has forgotten.
    await testEnv.api('DELETE', `/api/v1/namespaces/${testEnv.namespace}/events`);
    expect((await explainWithBus(testEnv, 'p')).stdout).toMatch(history);
  },
);

test('with no podtender and no NATS it only reads, and lists what is stuck, longest first, with what that holds', async ({
  testEnv,
}) => {
  const nodeName = await addNode(testEnv, 'gpu');
  const asking = (requests) => ({ nodeName, each: { resources: { requests, limits: requests } } });
  await Promise.all([
    podIn(testEnv, 'recent', { app: ended(5), logs: running }, asking({ cpu: '250m' })),
    podIn(
      testEnv,
      'old',
      { app: ended(180), 'istio-proxy': running, daprd: running },
      asking({ cpu: '1', memory: '1Gi', 'nvidia.com/gpu': '1' }),
    ),
    podIn(
      testEnv,
      'skips',
      { app: ended(20), daprd: running },
      { nodeName, annotations: { 'podtender.io/skip': 'true' } },
    ),
    podIn(testEnv, 'working', { app: running, 'istio-proxy': running }, { nodeName }),
    podIn(testEnv, 'done', { app: ended(600) }, { nodeName, phase: 'Succeeded' }),
    testEnv.createPod('new'),
  ]);
  const { token } = (
    await testEnv.api('POST', `/api/v1/namespaces/${testEnv.namespace}/serviceaccounts/default/token`, { spec: {} })
  ).status;
  await apply(testEnv.kube, {
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'RoleBinding',
    metadata: { name: 'viewer', namespace: testEnv.namespace },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'view' },
    subjects: [{ kind: 'ServiceAccount', name: 'default', namespace: testEnv.namespace }],
  });

  const { code, stdout, stderr } = await explain(testEnv);
  expect([code, stderr]).toEqual([0, '']);
  expect(stdout.split('\n').map((line) => line.split(/ {3,}/).slice(-6).join('|'))).toEqual([
    'NAME|FOR|CPU|MEMORY|GPU|WHY',
    'pod/old|3h|3|3Gi|3|The work is done, but sidecars daprd and istio-proxy still run.',
    expect.stringMatching(/^pod\/skips\|20m\|-\|-\|-\|.*since it has the annotation podtender.io\/skip/),
    'pod/recent|5m|500m|-|-|Container app has ended, but logs still runs and is not a known sidecar.',
    '',
    '3 stuck, holding 3500m CPU, 3Gi of memory and 3 GPUs.',
    'podtender is not installed here. It knows how to stop the sidecars of 1 of these.',
    `For more: podtender explain -n ${testEnv.namespace} pod/old`,
    '',
  ]);
  expect((await explain(testEnv, 'pod', 'old')).stdout).toMatch(
    /not installed here.*\n +It would stop daprd with POST :3500\/v1.0\/shutdown, then stop istio-proxy with POST :15020/,
  );

  // Someone who may only view one namespace, and whose shell names a NATS that is down.
  const viewer = writeKubeconfig(
    testEnv.workDir.data('viewer'),
    { server: `https://127.0.0.1:${testEnv.proxy.port}` },
    { token },
  );
  await succeeds(
    kubectl('--kubeconfig', viewer, 'config', 'set-context', '--current', '--namespace', testEnv.namespace),
  );
  const limited = await podtender(['explain', '--kubeconfig', viewer, '-o', 'json'], { NATS_URL: '127.0.0.1:1' });
  expect(JSON.parse(limited.stdout)).toMatchObject({
    items: [{ name: 'old', held: { cpu: '3', memory: '3Gi', gpu: '3' } }, { name: 'skips' }, { name: 'recent' }],
    synced: false,
  });
  expect(limited.stderr).toMatch(/defaults are assumed[^]*bus cannot be reached[^]*alone[^]*may not read nodes/);
  expect(new Set(testEnv.proxy.calls.map(({ method }) => method))).toEqual(new Set(['GET']));
});

test("it decides by the installed release's own rules and settings", async ({ testEnv }) => {
  await testEnv.addNamespace(testEnv.ownNamespace);
  const install = async (values) => {
    const { one, envOf } = await render({
      ...values,
      nats: { enabled: false, existingSecret: 'none', external: { url: 'nats://127.0.0.1:1' } },
    });
    const pointer = one('ConfigMap', '-cli');
    await apply(testEnv.kube, { ...pointer, metadata: { ...pointer.metadata, namespace: testEnv.ownNamespace } });
    return { one, envOf };
  };
  const rules = [{ name: 'nginx', match: { containers: 'web' }, stop: [{ http: { port: 8081, path: '/quit' } }] }];
  const nodeName = await addNode(testEnv, 'a');
  await podIn(testEnv, 'own', { app: ended(9), web: running }, { nodeName });
  await podIn(testEnv, 'meshed', { app: ended(5), 'istio-proxy': running }, { nodeName });

  const { one, envOf } = await install({
    sidecarUnmounter: { rules, settings: { builtInRules: 'fluid', dryRun: true } },
  });
  const { items } = await answer(testEnv);
  expect(items.map(causes)).toEqual([['sidecar-running'], ['unknown-sidecar']]);
  expect(items[0].findings[0].next.join(' ')).toMatch(/dry run.*would stop web with POST :8081\/quit/);
  expect(envOf('sidecar-unmounter').PODTENDER_SIDECAR_RULES_FILE).toBe('/etc/podtender/sidecarRulesFile');
  const file = scratchFile(one('ConfigMap', 'sidecar-unmounter').data.sidecarRulesFile);
  expect((await podtender(['sidecar-rules', '--sidecar-rules-file', file])).stdout).toMatch(
    /nginx +50 +web +POST :8081/,
  );

  await install({ sidecarUnmounter: { rules: [{ name: 'isito', enabled: false }] } });
  expect(await explain(testEnv, 'meshed')).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/defaults are assumed.*rule isito/),
  });

  await install({ namespaces: ['elsewhere'] });
  expect((await explain(testEnv, 'meshed')).stdout).toContain(`does not look after the namespace ${testEnv.namespace}`);
  await testEnv.api('DELETE', `/api/v1/namespaces/${testEnv.ownNamespace}/configmaps`);
});

test('a node that lacks the handler is named, and so is a class that is gone', async ({ testEnv }) => {
  const classes = '/apis/node.k8s.io/v1/runtimeclasses';
  const runtimeClassName = `${testEnv.namespace}.gvisor`;
  await testEnv.api('POST', classes, { metadata: { name: runtimeClassName }, handler: 'runsc' });
  const nodeName = await addNode(testEnv, 'plain', { runtimeHandlers: [{ name: 'runc' }] });
  await eventually('the class to be admitted', () => testEnv.createPod('p', { spec: { nodeName, runtimeClassName } }));

  expect((await explain(testEnv, 'p')).stdout).toMatch(
    new RegExp(`stuck.*\n\nWhy: +Node ${nodeName} lacks handler runsc.*\nNext: +Install it there.*\n$`),
  );
  await testEnv.api('DELETE', `${classes}/${runtimeClassName}`);
  expect(causes(await answer(testEnv, 'p'))).toEqual(['runtime-class-deleted']);
});

nodeTest("where podtender has no part it gives Kubernetes' own reason", async ({ testEnv }) => {
  await Promise.all([
    workload(testEnv, 'Deployment', 'huge', [app('true', { resources: { requests: { cpu: '999' } } })], {
      spec: { replicas: 5 },
    }),
    workload(testEnv, 'Deployment', 'crashing', [container('app', String.raw`printf 'no \033[2Jconfig\n'; exit 3`)]),
    workload(testEnv, 'Job', 'refused', [app()], { restartPolicy: 'Never', serviceAccountName: 'nobody' }),
    runPod(testEnv, 'no-image', [{ name: 'app', image: `${DEMO_IMAGE}-absent`, imagePullPolicy: 'Never' }]),
    runPod(testEnv, 'no-secret', [app('true', { volumeMounts: [{ name: 's', mountPath: '/s' }] })], {
      volumes: [{ name: 's', secret: { secretName: 'absent' } }],
    }),
    runPod(testEnv, 'gated', [app()], { schedulingGates: [{ name: 'example.com/quota' }] }),
  ]);
  const shows = (target, pattern) =>
    eventually(`${target} to be explained`, async () => {
      const { stdout } = await explain(testEnv, target);
      expect(stdout).toMatch(pattern);
      return stdout;
    });

  const huge = await shows('deploy/huge', /Pods: .* and 2 more\nWhy: .*Insufficient cpu.*\nNext: +It asks for 999 cpu/);
  expect(huge.match(/Why:/g)).toHaveLength(1);
  await shows('job/refused', /FailedCreate: .*serviceaccount "nobody" not found/);
  await shows(
    'deployment.apps/crashing',
    /app keeps ending, last with exit code 3.*\nLog: .*\n +no \\u001b\[2Jconfig\n/,
  );
  await shows('no-secret', /FailedMount: .*secret "absent" not found/);
  await shows('no-image', /Container app: ErrImageNeverPull/);
  const { items } = await answer(testEnv);
  expect(
    Object.fromEntries(items.map((item) => [item.name.replace(/^(huge|crashing).*/, '$1'), causes(item).join()])),
  ).toMatchObject({
    huge: 'unschedulable',
    refused: 'pods-refused',
    'no-image': 'container-waiting',
    'no-secret': 'set-up-failed',
    gated: 'gated',
  });
  expect(new Set(items.flatMap(({ findings }) => findings.map(({ concerns }) => concerns)))).toEqual(
    new Set(['kubernetes']),
  );
});

test('what cannot be explained gets one line and an exit code', async ({ testEnv }) => {
  const env = { KUBECONFIG: cluster.kubeconfig };
  const told = await Promise.all([
    explain(testEnv, 'job/absent'),
    explain(testEnv, 'servcie/web'),
    explain(testEnv, 'pod/..'),
    podtender(['--context', 'absent', 'explain'], env),
    explain(testEnv, 'node/absent'),
    explain(testEnv, '-l', 'a=(b'),
  ]);
  expect(told.map(({ code, stdout, stderr }) => [code, stdout, stderr])).toEqual([
    [1, '', `podtender: job "absent" not found in the namespace ${testEnv.namespace}\n`],
    [2, '', 'podtender: the cluster has no kind "servcie"; see: kubectl api-resources\n'],
    [2, '', expect.stringContaining('cannot explain')],
    [1, '', expect.stringContaining('no usable context "absent"')],
    [1, '', 'podtender: node "absent" not found\n'],
    [2, '', expect.stringContaining('is not a label requirement')],
  ]);
});
