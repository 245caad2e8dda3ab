import { expect } from 'vitest';
import { nodeTest as test } from '../../support/fixtures.ts';
import { HELMS, LONG, ONE_TRY, openShop } from './shop.ts';

// Side by side, since each upgrade only waits for Helm's timeout.
test.concurrent.for(HELMS)(
  'with Helm %d, the automatic rollback of a build whose image fails succeeds, 20 times in 20',
  LONG,
  async (helm, { testEnv }) => {
    const values = {
      helm,
      migration: 'test $BUILD != 2',
      migrator: ONE_TRY,
      replicas: 1,
      runner: { settleTime: '0s' },
    };
    const shop = await (await openShop(testEnv, values)).deploy();
    const before = await shop.serving();
    for (let turn = 0; turn < 20; turn++) {
      const { code, stderr } = await shop.upgrade(
        { build: '2' },
        helm === 4 ? '--rollback-on-failure' : '--atomic',
        '--timeout=15s',
      );
      expect([code, stderr.includes('has been rolled back')], stderr).toEqual([1, true]);
    }
    await shop.condition('Ready', 'True');
    expect([await shop.serving(), [...new Set(shop.journal)]]).toEqual([before, ['migrated 1', 'failed 2']]);
  },
);
