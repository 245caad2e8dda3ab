import { expect } from 'vitest';
import { nodeTest as test } from '../../support/fixtures.ts';
import { succeeds } from '../../support/helm.ts';
import { LONG, ONE_TRY, openShop } from './shop.ts';

test(
  '`history` lists each run, and `logs` has the last of each step, which no status quotes',
  LONG,
  async ({ testEnv }) => {
    const migration = String.raw`printf 'a\tb\033[2J\n'; test -e /db/go`;
    const shop = await openShop(testEnv, { migration, post: 'echo dropped', replicas: 1, migrator: ONE_TRY });
    const ask = (...args) => succeeds(shop.cli('migrations', ...args, 'db'));
    expect(await shop.cli('migrations', 'logs', 'db')).toMatchObject({
      stderr: expect.stringContaining('no Migrator'),
    });
    await succeeds(shop.upgrade({}));
    await shop.condition('Stalled', 'MigrationsFailed');
    expect(await ask('logs')).toBe('a\tb\\u001b[2J\nfailed 1\n');
    expect(await shop.cli('migrations', 'logs', 'db', '--post')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('has no log'),
    });

    shop.unblock();
    await ask('retry');
    await shop.condition('PostMigrationsReady', 'True');
    expect((await ask('history')).trim().split('\n')).toEqual([
      expect.stringMatching(/^TIME +STEP +RELEASE +TRIGGER +BY +TOOK +RESULT +MESSAGE$/),
      expect.stringMatching(/Z +migration +\S+#1 +NewRelease +- +\w+ +Failed +exit code 1 /),
      expect.stringMatching(/Z +migration +\S+#1 +Request +\S*admin\S* +\w+ +Succeeded$/),
      expect.stringMatching(/Z +post +\S+#1 +Rollout +- +\w+ +Succeeded$/),
    ]);
    const data = async (...args) => JSON.parse(await ask(...args, '-o', 'json')).items;
    expect([await data('history'), await data('logs'), await data('logs', '--post')]).toMatchObject([
      [{ result: 'Failed' }, { trigger: 'Request' }, { step: 'post', endedAt: expect.any(String) }],
      [{ step: 'migration', result: 'Succeeded', lines: ['a\tb\u001b[2J'] }],
      [{ step: 'post', lines: ['dropped'] }],
    ]);
    const { history, runs, conditions } = (await shop.migrator()).status;
    expect(JSON.stringify([history, runs, conditions])).not.toMatch(/dropped|failed 1/);
  },
);
