import { expect } from 'vitest';
import { nodeTest as test } from '../../support/fixtures.ts';
import { succeeds } from '../../support/helm.ts';
import { BLOCKED, LONG, openShop } from './shop.ts';

const RECREATE = { strategy: { type: 'Recreate' } };

test.for([
  ['RollingUpdate', { strategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: '100%' } } }],
  ['Recreate', RECREATE],
  ['Recreate and Helm 3', { ...RECREATE, helm: 3 }],
  ['a StatefulSet', { kind: 'StatefulSet' }],
  ['a DaemonSet', { kind: 'DaemonSet' }],
])(
  'under %s, no call fails while a migration fails and is rolled back, and old pods serve through a slow one',
  LONG,
  async ([, values], { testEnv }) => {
    const shop = await (await openShop(testEnv, { ...values, client: true })).deploy();
    const target = `${(values.kind ?? 'Deployment').toLowerCase()}/web`;
    const moreCalls = (count = shop.lines('calls').length) =>
      shop.until('more calls', () => shop.lines('calls').length > count + 5);
    const before = await shop.serving();
    await moreCalls();

    await succeeds(shop.upgrade({ build: '2', migration: 'false' }));
    expect(await shop.cli('wait', target, '--timeout=150s')).toMatchObject({
      code: 4,
      stdout: expect.stringContaining('failed 2'),
    });
    await shop.rollBack('--wait');
    await moreCalls();

    await succeeds(shop.upgrade({ build: '3', migration: BLOCKED }));
    await shop.logs('begun');
    await moreCalls();
    expect((await shop.cli('explain', target)).stdout).toMatch(/waits for the migration of \S+#3/);
    expect([await shop.serving(), [...new Set(shop.lines('calls'))]]).toEqual([before, ['ok']]);
    shop.unblock();
    await shop.serves('3', before.length);
  },
);
