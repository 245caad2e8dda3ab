import { apply } from '@podtender/sandbox';
import { expect } from 'vitest';
import { test } from '../../support/fixtures.ts';
import { Migrations, webPod } from '../../support/migrations.ts';
import { eventually } from '../../support/test-env.ts';

const start = (testEnv) => new Migrations(testEnv).start({ runner: { settleTime: '0s' } });
const isStalled = async (rig) => (await rig.migrator()).status.conditions.some(({ type }) => type === 'Stalled');
const ACCOUNTS = { selector: { matchLabels: { app: 'accounts' } } };

async function runBackup(rig, exitCode) {
  const { spec } = webPod('backup:1', { spec: { restartPolicy: 'Never' } });
  const job = { metadata: { name: 'backup' }, spec: { backoffLimit: 0, template: { spec } } };
  const { metadata } = await eventually('the Job backup', () => rig.testEnv.api('POST', rig.jobs, job));
  await rig.says('job/backup (it has not completed)');
  const pods = `${rig.testEnv.pods}?labelSelector=controller-uid=${metadata.uid}`;
  await rig.endPod(await eventually('its pod', async () => (await rig.testEnv.api('GET', pods)).items[0]), exitCode);
}

test('a migration waits for a Job and for another Migrator, and names one that is missing or has failed', async ({
  testEnv,
}) => {
  const rig = await start(testEnv);
  const after = [
    { kind: 'Job', name: 'backup' },
    { kind: 'migrator', name: 'accounts' },
  ];
  await rig.createMigrator({ spec: { after } });
  await rig.createPod('web', 'web:v1');
  expect(await rig.says('job/backup (it does not exist')).toContain('migrator/accounts (it does not exist');
  expect([await isStalled(rig), (await rig.cli('explain', 'pod/web')).stdout]).toEqual([
    false,
    expect.stringMatching(/waits\s+for\s+job\/backup/),
  ]);
  await runBackup(rig, 1);
  await rig.says('job/backup (it has failed');
  expect([await isStalled(rig), (await rig.cli('wait', 'pod/web', '--timeout=60s')).code]).toEqual([true, 4]);
  await testEnv.api('DELETE', `${rig.jobs}/backup?propagationPolicy=Background`);
  await runBackup(rig, 0);

  await rig.createMigrator({ name: 'accounts', spec: ACCOUNTS });
  await rig.createPod('accounts', 'accounts:v1', { labels: { app: 'accounts' } });
  await rig.says('web:v1 waits for migrator/accounts (it has not migrated accounts:v1 yet)');
  await rig.jobOf('accounts:v1');
  expect(rig.jobsMade).toBe(1);
  await rig.finish('accounts:v1');
  await rig.migrate('web:v1');
});

test('a cycle is reported by name, also when it goes through a workload', async ({ testEnv }) => {
  const rig = await start(testEnv);
  await rig.createMigrator({ spec: { after: [{ kind: 'Migrator', name: 'accounts' }] } });
  await rig.createMigrator({ name: 'accounts', spec: { ...ACCOUNTS, after: [{ kind: 'Migrator', name: 'db' }] } });
  await rig.createWorkload('deployments', webPod('web:v1'));
  await rig.says('the cycle migrator/db -> migrator/accounts -> migrator/db;');
  await testEnv.api('PATCH', `${rig.migrators}/accounts`, { spec: { after: [{ kind: 'Deployment', name: 'web' }] } });
  await rig.says('the cycle migrator/db -> migrator/accounts -> deployment/web -> migrator/db;');
  expect([await isStalled(rig), rig.jobsMade]).toEqual([true, 0]);
});

test("another kind's condition is waited for, once the runner may read it", async ({ testEnv }) => {
  const rig = await start(testEnv);
  const { namespace, ownNamespace } = testEnv;
  const budgets = `/apis/policy/v1/namespaces/${namespace}/poddisruptionbudgets`;
  const spec = { minAvailable: 1, selector: { matchLabels: { app: 'postgres' } } };
  await testEnv.api('POST', budgets, { metadata: { name: 'postgres' }, spec });
  const wanted = { kind: 'PodDisruptionBudget', name: 'postgres', condition: 'DisruptionAllowed' };
  await rig.createMigrator({ spec: { after: [wanted] } });
  await rig.createPod('web', 'web:v1');
  await rig.says('spec.after must give its apiVersion');
  await rig.patchSpec({ after: [{ ...wanted, apiVersion: 'policy/v1' }] });
  await rig.says('the migration-runner may not read it');

  const common = { apiVersion: 'rbac.authorization.k8s.io/v1', metadata: { namespace, name: 'read-budgets' } };
  const rules = [{ apiGroups: ['policy'], resources: ['poddisruptionbudgets'], verbs: ['get'] }];
  const subjects = [{ kind: 'Group', name: `system:serviceaccounts:${ownNamespace}` }];
  await apply(testEnv.kube, { ...common, kind: 'Role', rules });
  await apply(testEnv.kube, {
    ...common,
    kind: 'RoleBinding',
    subjects,
    roleRef: { kind: 'Role', name: 'read-budgets' },
  });
  await rig.patchSpec({ args: ['wake'] });
  await rig.says('its condition DisruptionAllowed is False');
  for (const name of ['a', 'b'])
    await rig.serve(await rig.createPod(name, 'postgres:17', { labels: { app: 'postgres' } }));
  await rig.patchSpec({ args: [] });
  await rig.migrate('web:v1');
});
