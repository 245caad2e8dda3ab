import fc from 'fast-check';
import { expect, test } from 'vitest';
import { World } from '../../../test/support/migrator-world.ts';
import { isMigrated, jobName, waiterName } from './index.ts';

const scheduled = ({ job }) => ({
  metadata: { ownerReferences: [{ uid: job.metadata.uid }] },
  spec: { nodeName: 'node', containers: [] },
});

test('releases that wait together run oldest first, and Ready is never true in between', () => {
  const world = new World().add('v2').add('v3').settle().end('Complete');
  world.pass();
  expect(world.says).toBe('MigrationsRunning v3');
  expect(world.run('Complete').started).toEqual(['v2', 'v3']);
});

test('a release that served before the Migrator existed is never run on a newer schema', () => {
  const world = new World().add('v1', { held: false }).add('v2').run('Complete').add('v1').settle();
  expect([world.started, world.says]).toEqual([['v2'], 'MigrationsUpToDate v1']);
});

test('two failing releases do not take turns, and the older stays failed once the newer has gone', () => {
  const world = new World().add('v2').add('v3').run('Failed', 'Failed');
  expect([world.started, world.says]).toEqual([['v2', 'v3'], 'MigrationsFailed v3']);
  expect([world.remove('v3').settle().started, world.says]).toEqual([['v2', 'v3'], 'MigrationsFailed v2']);
});

test('a failed Job outlasts a rollback, and runs again when its release is rolled out again', () => {
  const world = new World({ status: { lastSuccessfulMigration: 'v1' } })
    .add('v1')
    .add('v2')
    .run('Failed')
    .remove('v2')
    .settle();
  expect([world.says, world.job !== undefined]).toEqual(['MigrationsUpToDate v1', true]);
  world.add('v2').pass(1);
  expect(world.settle().started).toEqual(['v2', 'v2']);
});

test('a Job whose image cannot be pulled makes way, but only once no pod wants it', () => {
  const world = new World().add('typo').settle();
  const containerStatuses = [{ name: 'migrations', state: { waiting: { reason: 'ErrImagePull' } } }];
  world.jobPods = [
    {
      metadata: { ownerReferences: [{ uid: world.job.metadata.uid }] },
      spec: { containers: [] },
      status: { containerStatuses },
    },
  ];
  expect(world.add('v2').settle().progress.message).toMatch(/its pod cannot start: ImagePullBackOff; .*; v2 is next/);
  expect(world.remove('typo').settle().started).toEqual(['typo', 'v2']);
});

test('a Job that has not run after five minutes can be retried or skipped, and makes way', () => {
  const world = new World().add('v2').settle().ask('skip', 'v2');
  expect([world.says, world.migrator.status.lastRequest.accepted]).toEqual(['MigrationsRunning v2', false]);
  const later = () => Object.assign(world, { clock: world.clock + 301_000 });
  expect(later().ask('retry', 'v2').started).toEqual(['v2', 'v2']);
  expect([later().ask('skip', 'v2').says, world.job]).toEqual(['MigrationsUpToDate v2', undefined]);
  world.add('v3').settle().jobPods = [scheduled(world)];
  world.add('v4').remove('v3').settle();
  expect([world.says, later().settle().says]).toEqual(['MigrationsRunning v3', 'MigrationsRunning v4']);
});

test('replacing the only pod of a failed release does not run it again', () => {
  const world = new World({ status: { lastSuccessfulMigration: 'v1' } }).add('v1').add('v2').run('Failed');
  world.pods[1].metadata.deletionTimestamp = 'now';
  expect([world.settle().remove('v2').add('v2').settle().says, world.started]).toEqual(['MigrationsFailed v2', ['v2']]);
});

test('a serving release whose own Job failed is not run after a newer one', () => {
  const world = new World().add('v1', { held: false }).run('Failed').add('v2').run('Complete').add('v1').settle();
  expect(world.started).toEqual(['v1', 'v2']);
});

test("takes over migrations-operator's Job and waiters", () => {
  const world = new World().add('v2@sha256:1', { command: ['/waiter', 'v2', 'shop', 'db', 'host:5000'] });
  const spec = { template: { spec: { containers: [{ image: 'v2' }] } } };
  world.job = {
    metadata: { name: 'db-migrations', uid: 'j', ownerReferences: [{ uid: world.migrator.metadata.uid }] },
    spec,
  };
  expect([world.settle().says, world.run('Complete').says, world.started]).toEqual([
    'MigrationsRunning v2',
    'MigrationsSucceeded v2',
    [],
  ]);
});

test('a pod that asked not to wait sets off a migration only when all do', () => {
  const exempt = { held: false, annotations: { 'migrations.coderanger.net/no-wait': 'true' } };
  expect(
    new World({ status: { lastSuccessfulMigration: 'v1' } }).add('v1').add('debug', exempt).settle().started,
  ).toEqual([]);
  const world = new World().add('v2', exempt).settle();
  expect([world.started, world.notices.has('unheld')]).toEqual([['v2'], false]);
});

test('the history is bounded, and keeps the releases that still have pods', () => {
  const world = new World({ limit: 3 }).add('v1').run('Complete');
  for (const image of ['v2', 'v3', 'v4', 'v5']) world.add(image).run('Complete').remove(image);
  expect(world.migrator.status.history.map(({ release }) => release)).toEqual(['v5', 'v4', 'v1']);
});

test('with a CRD that prunes the history it says so, and still migrates the newest release once', () => {
  const world = new World({ prunes: true }).add('v2').run('Failed').add('v3').run('Failed', 'Failed');
  expect([world.started, world.notices.has('history-pruned')]).toEqual([['v2', 'v3'], true]);
  expect(world.ask('skip', 'v3').says).toBe('MigrationsFailed v3');
  expect(world.condition('HistoryKept')).toMatchObject({ reason: 'CRDPrunesHistory' });
});

test.for(['a'.repeat(50), 'a'.repeat(52), 'a'.repeat(60), 'db.v1', `${'a'.repeat(40)}.${'b'.repeat(212)}`])(
  'the name %s gives valid names of its own',
  (name) => {
    for (const derived of [waiterName, jobName]) {
      expect(derived(name).length).toBeLessThanOrEqual(63);
      expect([derived(`${name}x`), derived(name.replace(/[.a]/g, '-'))]).not.toContain(derived(name));
    }
    expect(waiterName(name)).toMatch(name.length === 50 ? `migrate-wait-${name}` : /^[a-z][-a-z0-9]*-[0-9a-f]{8}$/);
  },
);

test('whatever happens in whatever order, no migrated release runs again, no Job is killed, and the newest release gets its turn', () => {
  const image = fc.constantFrom('v1', 'v2', 'v3', 'v4');
  const event = fc.oneof(
    fc.tuple(fc.constantFrom('add', 'add', 'remove'), image),
    fc.tuple(fc.constant('end'), fc.constantFrom('Complete', 'Failed')),
    fc.tuple(fc.constant('pass'), fc.constantFrom(1, 3)),
    fc.constant(['settle']),
  );
  const holds = (events) => {
    const world = new World();
    const succeeded = new Set();
    for (const [method, argument] of [
      ...events,
      ['add', 'last'],
      ...Array(6)
        .fill([['settle'], ['end', 'Complete']])
        .flat(),
      ['settle'],
    ]) {
      const before = world.started.length;
      const recorded = ['v1', 'v2', 'v3', 'v4', 'last'].filter((release) => isMigrated(world.migrator.status, release));
      world[method](argument);
      expect(world.started.slice(before).filter((release) => recorded.includes(release))).toEqual([]);
      if (world.job?.status?.conditions[0].type === 'Complete') succeeded.add(world.started.at(-1));
      const { history = [] } = world.migrator.status;
      expect(history.filter(({ release, result }) => result === 'Succeeded' && !succeeded.has(release))).toEqual([]);
    }
    expect([world.killed ?? false, succeeded.has('last'), world.progress.reason]).toEqual([
      false,
      true,
      expect.stringMatching(/Succeeded|UpToDate/),
    ]);
  };
  fc.assert(fc.property(fc.array(event, { maxLength: 40, size: 'max' }), holds), {
    seed: 5,
    numRuns: process.env.TEST_FULL ? 400 : 100,
  });
}, 120_000);
