import { expect } from 'vitest';
import { nodeTest as test } from '../../support/fixtures.ts';
import { succeeds } from '../../support/helm.ts';
import { BLOCKED, HELMS, LONG, ONE_TRY, openShop } from './shop.ts';

test.for(HELMS)(
  'with Helm %d, a deploy that changes no image is migrated once, and a rollback or a scale-up not at all',
  LONG,
  async (helm, { testEnv }) => {
    const shop = await openShop(testEnv, { helm, build: '', worker: 'sleep 9999', runner: { settleTime: '5s' } });
    await shop.deploy({ schema: 'a' });
    await shop.deploy({ schema: 'b' });
    await shop.rollBack('--wait');
    await shop.deploy({ schema: 'a', replicas: 3 });
    expect(shop.journal).toEqual(['migrated a', 'migrated b']);
    await shop.kubectl('rollout', 'restart', 'deployment/web');
    await succeeds(shop.cli('wait', 'deploy/web', '--timeout=150s'));
    expect(shop.journal).toEqual(['migrated a', 'migrated b', 'migrated a']);
  },
);

test.for(HELMS)(
  'with Helm %d, pods that start ahead of their Migrator are told of, and replaced once it has run',
  LONG,
  async (helm, { testEnv }) => {
    const shop = await openShop(testEnv, {
      helm,
      required: false,
      migration: 'test -e /db/go',
      migrator: ONE_TRY,
    });
    // Helm makes the Migrator after the workloads, and a large chart has much in between.
    await succeeds(shop.upgrade({ withMigrator: false }));
    await shop.until('the pods', async () => (await shop.pods()).length === 2);
    await succeeds(shop.upgrade({}));
    await shop.serves('1', 2);
    const before = await shop.serving();
    const told = { code: 4, stdout: expect.stringMatching(/started without the migration.*whose Job failed/s) };
    expect([
      await shop.cli('wait', 'deploy/web', '--timeout=150s'),
      await shop.cli('explain', 'deploy/web', '--exit-code'),
    ]).toMatchObject([told, told]);
    shop.unblock();
    await succeeds(shop.cli('migrations', 'retry', 'db'));
    await succeeds(shop.cli('wait', 'deploy/web', '--timeout=150s'));
    await shop.until(
      'both to start again',
      () => shop.lines('journal').slice(-3).join() === 'migrated 1,started 1,started 1',
    );
    expect((await shop.serving()).filter((uid) => before.includes(uid))).toEqual([]);
  },
);

test('a first install outlasts a database that takes two minutes to start', LONG, async ({ testEnv }) => {
  const shop = await (await openShop(testEnv, { databaseStartsIn: 120, runner: { retryDelay: '10s' } })).deploy();
  expect([shop.journal, shop.jobsMade > 3]).toEqual([['migrated 1'], true]);
});

test.for(HELMS)(
  'with Helm %d, a workload with no replicas is migrated from its template, and keep may be 720h',
  LONG,
  async (helm, { testEnv }) => {
    const shop = await (await openShop(testEnv, { helm, replicas: 0, migrator: { job: { keep: '720h' } } })).deploy();
    await shop.condition('Ready', 'True', '#1 is migrated');
    await shop.deploy({ build: '2' });
    // Helm 3 does not wait for a custom resource.
    if (helm === 3) await shop.condition('Ready', 'True', '#2 is migrated');
    expect([shop.journal, (await shop.allJobs()).length]).toEqual([['migrated 1', 'migrated 2'], 1]);
  },
);

test.for(HELMS)(
  "with Helm %d, a pre-upgrade hook with the application's labels runs before the migration",
  LONG,
  async (helm, { testEnv }) => {
    const shop = await (await openShop(testEnv, { helm, hook: true, forRelease: true })).deploy();
    await shop.deploy({ build: '2' });
    expect(shop.journal).toEqual(['migrated 1', 'backup 2', 'migrated 2']);
  },
);

test("the Job's pod is marked against consolidation, and an eviction uses up no try", LONG, async ({ testEnv }) => {
  const shop = await openShop(testEnv, { migration: BLOCKED, migrator: ONE_TRY });
  await succeeds(shop.upgrade({}));
  await shop.logs('begun');
  const [{ metadata }] = await shop.pods('job-name=db-migrations');
  expect(metadata.annotations).toMatchObject({
    'karpenter.sh/do-not-disrupt': 'true',
    'cluster-autoscaler.kubernetes.io/safe-to-evict': 'false',
  });
  await testEnv.api('POST', `${testEnv.pods}/${metadata.name}/eviction`, {
    apiVersion: 'policy/v1',
    kind: 'Eviction',
    metadata: { name: metadata.name },
  });
  await shop.until('a second try', () => shop.journal.length === 2);
  shop.unblock();
  await shop.serves('1', 2);
  expect(shop.journal).toEqual(['begun', 'begun', 'migrated 1']);
});

test(
  "a policy's refusal to start the Job is quoted, and a Job in Kueue's queue is left to Kueue",
  LONG,
  async ({ testEnv }) => {
    const shop = await openShop(testEnv);
    const metadata = { name: testEnv.namespace };
    const pathOf = (plural) => `/apis/admissionregistration.k8s.io/v1/${plural}`;
    const resourceRules = [{ apiGroups: ['batch'], apiVersions: ['v1'], operations: ['UPDATE'], resources: ['jobs'] }];
    const expression = "object.spec.suspend || !request.userInfo.username.endsWith('migration-runner')";
    const namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': testEnv.namespace } };
    const policy = {
      matchConstraints: { resourceRules, namespaceSelector },
      validations: [{ expression, message: 'only the queue starts Jobs' }],
    };
    for (const [plural, spec] of [
      ['validatingadmissionpolicies', policy],
      ['validatingadmissionpolicybindings', { policyName: metadata.name, validationActions: ['Deny'] }],
    ]) {
      await testEnv.api('POST', pathOf(plural), { metadata, spec });
      testEnv.afterwards(() => testEnv.api('DELETE', `${pathOf(plural)}/${metadata.name}`));
    }
    await succeeds(shop.upgrade({}));
    await shop.condition('MigrationsReady', 'CreateError', 'only the queue starts Jobs');

    await succeeds(shop.upgrade({ build: '2', migratorLabels: { 'kueue.x-k8s.io/queue-name': 'default' } }));
    await shop.condition('Ready', 'False', 'waits for Kueue');
    await shop.kubectl('patch', 'job', 'db-migrations', '--patch', '{"spec":{"suspend":false}}');
    await shop.serves('2', 2);
    expect(shop.journal).toEqual(['migrated 2']);
  },
);

test('without podtender, `wait` and `explain` say that nothing runs the Migrator', LONG, async ({ testEnv }) => {
  const shop = await (await openShop(testEnv)).deploy();
  await Promise.all([shop.runner.stop(), shop.injector.stop()]);
  for (const end of ['required', 'namespaces']) await testEnv.api('DELETE', shop.webhookPath(end));
  await shop.deploy({ build: '2' });
  const ask = (...args) => shop.cli(...args, '--own-namespace', testEnv.ownNamespace);
  const told = {
    code: 4,
    stdout: expect.stringMatching(/started without the migration.*Nothing\s+runs\s+this\s+Migrator.*not installed/s),
  };
  expect([
    await ask('wait', 'deploy/web', '--timeout=150s'),
    await ask('explain', 'deploy/web', '--exit-code'),
  ]).toMatchObject([told, told]);
  expect((await ask('explain')).stdout).toContain('migrator/db');
});
