import { expect } from 'vitest';
import { nodeTest as test } from '../../support/fixtures.ts';
import { succeeds } from '../../support/helm.ts';
import { BLOCKED, LONG, ONE_TRY, openShop } from './shop.ts';

/** Fails the migration if a web pod writes its heartbeat meanwhile. */
const ALONE = 'rm -f /db/beat; sleep 2; test ! -e /db/beat || echo overlap >>/db/journal';
const EXCLUSIVE = { exclusive: true, heartbeat: true };

test.for([
  ['a Deployment', {}],
  ['Recreate and Helm 3', { strategy: { type: 'Recreate' }, helm: 3 }],
  ['a StatefulSet', { kind: 'StatefulSet' }],
  ['a DaemonSet', { kind: 'DaemonSet' }],
])(
  'under %s, an exclusive migration runs with no pod beside it, through a failure, a rollback and a killed runner',
  LONG,
  async ([, values], { testEnv }) => {
    testEnv.spawn('migration-runner');
    const runner = { leaseDuration: '6s' };
    const shop = await (await openShop(testEnv, { ...values, runner, heartbeat: true, migrator: ONE_TRY })).deploy();
    const target = `${(values.kind ?? 'Deployment').toLowerCase()}/web`;
    const count = (await shop.serving()).length;
    await shop.kubectl('create', 'pdb', 'web', '--selector=role=web', '--max-unavailable=0');

    await succeeds(shop.upgrade({ ...EXCLUSIVE, build: '2', migration: `${ALONE}; false` }));
    expect(await shop.cli('wait', target, '--timeout=150s')).toMatchObject({
      code: 4,
      stdout: expect.stringMatching(/exclusive\s+migration.*failed 2/s),
    });
    expect(await shop.serving()).toEqual([]);
    await shop.rollBack('--wait');
    await shop.serves('1', count);

    await succeeds(shop.upgrade({ ...EXCLUSIVE, build: '3', migration: `${ALONE}; ${BLOCKED}; ${ALONE}` }));
    await shop.condition('MigrationsReady', 'StoppingPods');
    await shop.restartRunner();
    await shop.logs('begun');
    await shop.restartRunner();
    shop.unblock();
    await shop.serves('3', count);
    const journal = shop.lines('journal');
    expect([shop.journal, journal.slice(journal.indexOf('begun'))]).toEqual([
      ['migrated 1', 'failed 2', 'begun', 'migrated 3'],
      ['begun', 'migrated 3', ...Array(count).fill('started 3')],
    ]);
  },
);

test(
  'a rollback that removes the Migrator of a failed exclusive migration brings the old pods back',
  LONG,
  async ({ testEnv }) => {
    const shop = await openShop(testEnv, { required: false, migrator: ONE_TRY });
    await shop.deploy({ withMigrator: false });
    await succeeds(shop.upgrade({ ...EXCLUSIVE, required: true, build: '2', migration: 'false' }));
    await shop.condition('Stalled', 'MigrationsFailed', 'no pod runs until');
    await shop.rollBack();
    await shop.serves('1', 2);
    expect(shop.journal).toEqual(['failed 2']);
  },
);
