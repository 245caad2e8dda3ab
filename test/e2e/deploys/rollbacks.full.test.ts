import { expect } from 'vitest';
import { nodeTest as test } from '../../support/fixtures.ts';
import { succeeds } from '../../support/helm.ts';
import { HELMS, LONG, ONE_TRY, openShop } from './shop.ts';

const BAD_IMAGE = 'test $BUILD != 2';

test.for(HELMS)(
  'with Helm %d, a failed build that was rolled back is migrated before its pods when it comes again',
  LONG,
  async (helm, { testEnv }) => {
    const shop = await (await openShop(testEnv, { helm, runner: { retryDelay: '10s' } })).deploy();
    await succeeds(shop.upgrade({ build: '2', migration: 'false' }));
    await shop.condition('Ready', 'False', 'runs again');
    await shop.rollBack('--wait');
    await shop.condition('Ready', 'True', '#2 was rolled back after its migration failed');
    expect((await shop.migrator()).status.migrations).toEqual([]);
    await shop.deploy({ build: '2' });
    await shop.logs('started 2');
    expect([...new Set(shop.lines('journal'))]).toEqual([
      'migrated 1',
      'started 1',
      'failed 2',
      'migrated 2',
      'started 2',
    ]);
  },
);

test(
  'a failing build is final after three tries, `wait` then fails with its log, and a fixed build does not queue',
  LONG,
  async ({ testEnv }) => {
    const shop = await (await openShop(testEnv, { migration: BAD_IMAGE })).deploy();
    await succeeds(shop.upgrade({ build: '2' }));
    expect(await shop.cli('wait', 'deploy/web', '--timeout=150s')).toMatchObject({
      code: 4,
      stdout: expect.stringMatching(/whose Job failed: exit code 1.*failed 2.*migrations retry/s),
    });
    await shop.deploy({ build: '3' });
    expect(shop.journal).toEqual(['migrated 1', 'failed 2', 'failed 2', 'failed 2', 'migrated 3']);
  },
);

test.for(['1', '3'])(
  "a StatefulSet's held pod of a failed build is replaced when build %s is deployed",
  LONG,
  async (build, { testEnv }) => {
    const shop = await (
      await openShop(testEnv, { kind: 'StatefulSet', migration: BAD_IMAGE, migrator: ONE_TRY })
    ).deploy();
    await succeeds(shop.upgrade({ build: '2' }));
    await shop.condition('Stalled', 'True');
    await shop.kubectl('delete', 'pod', 'web-1');
    await shop.until('a held pod', async () => (await testEnv.getPod('web-1')).spec.initContainers);
    await shop.deploy({ build });
    expect((await testEnv.kubeEvent('db', 'PodReplaced')).message).toContain('web-1, since it never started');
    expect(shop.lines('journal')).not.toContain('started 2');
  },
);
