// `podtender wait` after a real Helm.
import { describe, expect } from 'vitest';
import { answer, wait } from '../../integration/explain/scene.ts';
import { nodeTest as test } from '../../support/fixtures.ts';
import { succeeds } from '../../support/helm.ts';
import { BLOCKED, HELMS, LONG, ONE_TRY, openShop } from './shop.ts';

const RELEASE = ['--helm-release', 'shop', '--timeout=5m'];
const FAILS = 'echo column exists; false';

describe.concurrent('wait --helm-release', LONG, () => {
  test.for(HELMS)(
    "passes a good deploy of Helm %s, and fails a bad one with the migration's log",
    async (helm, { testEnv }) => {
      const shop = await openShop(testEnv, { helm, migrator: ONE_TRY, password: 'hunter2' });
      await succeeds(shop.upgrade({ build: '1' }));
      expect(await wait(testEnv, ...RELEASE).ended).toMatchObject({ code: 0 });
      expect(await shop.serving()).toHaveLength(2);

      await succeeds(shop.upgrade({ build: '2', migration: FAILS }));
      const { code, output } = await wait(testEnv, ...RELEASE).ended;
      const endedAt = Date.now();
      const failedAt = await shop.kubectl(
        'get',
        'job/db-migrations',
        '-o',
        'jsonpath={.status.conditions[?(@.type=="Failed")].lastTransitionTime}',
      );
      console.log(`wait ended at most ${endedAt - Date.parse(failedAt)} ms after the Job had failed`);
      expect([code, output.match(/^Holds: .*/gm), output]).toEqual([
        4,
        [expect.stringMatching(/deployment\/web.*migrator\/db/)],
        expect.stringMatching(/whose Job failed.*\nLog: .*\n +column exists/),
      ]);
      const told = [output, JSON.stringify(await answer(testEnv, '--helm-release', 'shop'))];
      expect(told.join()).not.toContain('hunter2');
    },
  );

  test('works while helm upgrade --wait runs, and does not fail for the failure that the upgrade fixes', async ({
    testEnv,
  }) => {
    const shop = await openShop(testEnv, { migrator: ONE_TRY });
    await shop.deploy();
    await succeeds(shop.upgrade({ build: '2', migration: FAILS }));
    await shop.condition('Stalled', 'True');
    const slow = shop.upgrade({ build: '3', migration: BLOCKED, hook: true, hookTakes: 10 }, '--wait=legacy');
    await shop.until('the revision', async () =>
      (await shop.helm('status', 'shop')).stdout.includes('pending-upgrade'),
    );
    const waiting = wait(testEnv, ...RELEASE);
    await waiting.says("Helm's revision 3 is pending-upgrade");
    await shop.logs('begun');
    shop.unblock();
    await succeeds(slow);
    expect((await waiting.ended).code).toBe(0);
  });

  test("fails with a hook's log while Helm still runs, and passes once the hook does", async ({ testEnv }) => {
    const shop = await openShop(testEnv, { migrationHook: true, withMigrator: false, required: false });
    await shop.deploy();
    const bad = shop.upgrade({ build: '2', migration: FAILS });
    await shop.until('the revision', async () =>
      (await shop.helm('status', 'shop')).stdout.includes('pending-upgrade'),
    );
    expect(await wait(testEnv, ...RELEASE).ended).toEqual({
      code: 4,
      output: expect.stringMatching(/\njob\/migrate has failed: [^]*Log: .*\n +column exists/),
    });
    await bad;
    await succeeds(shop.upgrade({ build: '3' }));
    expect((await wait(testEnv, ...RELEASE).ended).code).toBe(0);
  });

  test('fails a workload whose pods run although its Migrator has failed, or nothing runs it', async ({ testEnv }) => {
    const shop = await openShop(testEnv, { migrator: ONE_TRY });
    await shop.deploy();
    await succeeds(shop.upgrade({ build: '2', migration: FAILS }));
    expect((await wait(testEnv, 'deploy/web').ended).code).toBe(4);
    await shop.deploy({ build: '3' });
    await shop.runner.stop();
    await succeeds(shop.upgrade({ build: '4' }));
    expect([await wait(testEnv, 'deploy/web').ended, (await shop.serving()).length]).toEqual([
      { code: 4, output: expect.stringContaining('Nothing runs this Migrator') },
      2,
    ]);
  });
});
