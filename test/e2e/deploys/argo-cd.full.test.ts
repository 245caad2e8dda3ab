import { expect } from 'vitest';
import { ArgoCd } from '../../support/argo-cd.ts';
import { nodeTest as test } from '../../support/fixtures.ts';
import { scratchFile, succeeds } from '../../support/helm.ts';
import { LONG, ONE_TRY, openShop } from './shop.ts';

test('Argo CD syncs, shows a failed migration and post step, reverts, heals and prunes', LONG, async ({ testEnv }) => {
  const values = { strategy: { type: 'Recreate' }, migrator: ONE_TRY, forRelease: true, post: 'true' };
  const [shop, argo] = await Promise.all([openShop(testEnv, values), new ArgoCd(testEnv).start()]);
  const deploy = async (more, health) => {
    const file = scratchFile({ ...shop.values, ...more });
    await argo.push(await succeeds(shop.helm('template', 'shop', 'test/e2e/deploys/chart', '--values', file)));
    return argo.settles(health);
  };

  await deploy({}, 'Healthy');
  await shop.condition('PostMigrationsReady', 'True');
  const before = await shop.serving();
  await deploy({ build: '2', migration: 'false' }, 'Degraded');
  expect([shop.journal.at(-1), await shop.serving()]).toEqual(['failed 2', before]);

  await argo.git('revert', '--no-edit', 'HEAD');
  await argo.refresh();
  await argo.settles('Healthy');
  expect(await shop.serving()).toEqual(before);

  await deploy({ build: '3', post: 'test -e /db/go' }, 'Degraded');
  await shop.condition('Stalled', 'PostMigrationsFailed');
  shop.unblock();
  await succeeds(shop.cli('migrations', 'retry', 'db', '--post'));
  await shop.condition('PostMigrationsReady', 'True');
  // Self-heal has found nothing of podtender's to put back: there is one sync for each commit.
  const { history, operationState } = await argo.settles('Healthy');
  expect([history.length, operationState.operation.sync.autoHealAttemptsCount]).toEqual([4, undefined]);

  const [journal, serving] = [shop.journal, await shop.serving()];
  await shop.kubectl('delete', 'migrator', 'db');
  await shop.condition('PostMigrationsReady', 'True', '#3 has run');
  await argo.settles('Healthy');
  expect([shop.journal, await shop.serving()]).toEqual([journal, serving]);

  await deploy({ build: '4', withMigrator: false, required: false }, 'Healthy');
  await shop.serves('4', 2);
  expect([(await testEnv.api('GET', shop.migrators)).items, await shop.allJobs()]).toEqual([[], []]);
});
