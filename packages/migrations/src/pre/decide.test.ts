import { describe, expect, test } from 'vitest';
import { World } from '../../../../test/support/migrator-world.ts';
import { startsAtOnce, whyUnlabelled, whyWaiting } from '../admission/start.ts';
import { specIsFor } from '../api/spec.ts';

const SETTLE_MS = 5000;
const NEW = { command: ['new'] };

function serving(options) {
  const world = new World(options).add('v1').settle().tick(SETTLE_MS).run('Complete').serve();
  world.ran = [];
  return world;
}

describe('the pods of a new release start only after the new spec has run', () => {
  test('when it comes while the rollout settles', () => {
    const world = serving({ settleMs: SETTLE_MS }).add('v2').settle().tick(4000).change(NEW).settle();
    expect(world.tick(4000).settle().ran).toEqual([]);
    expect(world.tick(1000).run('Complete').ran).toEqual(['v2: new']);
  });

  test.for(['Complete', 'Failed'])('when it comes during a Job that ends as %s', (outcome) => {
    const world = serving().add('v2').settle().begin().change(NEW).run(outcome);
    expect([world.serve().serving, world.killed]).toEqual([['v1'], false]);
    expect([world.run('Complete').serve().serving, world.ran]).toEqual([
      ['v1', 'v2'],
      ['v2: expand', 'v2: new'],
    ]);
    expect(world.entry('v2').specHash).not.toBe(world.entry('v1').specHash);
  });

  test('with forRelease, however late it comes', () => {
    const world = serving({ spec: { forRelease: 'v1' }, settleMs: SETTLE_MS })
      .add('v2')
      .tick(3_600_000)
      .settle();
    expect([world.says, whyWaiting(world.migrator, 'v2')]).toEqual([
      'WaitingForSpec v2',
      expect.stringContaining('forRelease'),
    ]);
    expect(world.change({ ...NEW, forRelease: 'v2' }).run('Complete').ran).toEqual(['v2: new']);
  });

  test('or else a warning names rerun, but not for a spec that comes just before its pods', () => {
    const early = serving({ settleMs: SETTLE_MS })
      .change(NEW)
      .settle()
      .tick(2000)
      .add('v2')
      .settle()
      .tick(9000)
      .settle();
    const late = serving({ settleMs: SETTLE_MS }).change(NEW).settle().tick(9000).settle();
    expect([early.notices.has('spec-changed'), late.notices.has('spec-changed')]).toEqual([false, true]);
    expect(late.progress.message).toContain('podtender migrations rerun db');
    expect(late.ask('rerun', 'v1').run('Complete').progress.message).toBe('v1 is migrated');
  });

  test("a rollback of the chart does not run the failed release with the earlier one's spec", () => {
    const world = serving({ settleMs: SETTLE_MS }).change(NEW).add('v2').settle().tick(SETTLE_MS).run('Failed');
    world
      .change({ command: ['expand'] })
      .settle()
      .tick(1000)
      .terminate('v2')
      .settle()
      .tick(9000)
      .remove('v2')
      .settle();
    expect([world.ran, world.job !== undefined]).toEqual([['v2: new'], true]);
    expect(world.add('v2').change(NEW).settle().tick(SETTLE_MS).settle().ran).toEqual(['v2: new', 'v2: new']);
  });

  test('nor does it when a pod of that release stays, and the next try settles again', () => {
    const world = serving({ settleMs: SETTLE_MS }).change(NEW).add('v2').settle().tick(SETTLE_MS).run('Failed');
    expect(
      world
        .change({ command: ['expand'] })
        .settle()
        .tick(60_000)
        .settle().says,
    ).toBe('MigrationsFailed v2');
    expect(world.remove('v2').settle().add('v2').settle().ran).toEqual(['v2: new']);
  });

  test.for([
    ['mirror.example.com/team/web:2@sha256:1', 'team/web:2', true],
    ['web:1#7', '7', true],
    ['web:1#7', 'web:1#7', true],
    ['web:1#7', 'web:1', false],
    ['web:12', 'web:1', false],
  ])('the release %s is meant by forRelease %s: %s', ([release, forRelease, meant]) => {
    expect(specIsFor({ spec: { forRelease } }, release)).toBe(meant);
  });
});

test('a rerun holds no pod, can fail and be retried, and forgets a later release that was rolled back', () => {
  const world = serving().release('v2').remove('v2').ask('rerun', 'v1').run('Failed');
  expect([world.says, whyWaiting(world.migrator, 'v1')]).toEqual(['MigrationsFailed v1', undefined]);
  expect(world.ask('retry', 'v1').run('Complete').says).toBe('MigrationsSucceeded v1');
  expect(world.release('v2').started).toEqual(['v1', 'v2', 'v1', 'v1', 'v2']);
});

test('a failure is Stalled only while its pods wait, and is still told after the rollback', () => {
  const world = serving().add('v2').run('Failed');
  expect(world.condition('Stalled')).toMatchObject({ status: 'True', reason: 'MigrationsFailed' });
  expect(world.terminate('v2').settle().condition('Stalled')).toBeUndefined();
  expect(world.remove('v2').settle().condition('Ready')).toMatchObject({
    status: 'True',
    message: expect.stringMatching(/v2 was rolled back after its migration failed: exit code 1/),
  });
});

test('the model is a long-running workload, even one whose pods come after a Job has failed', () => {
  const owners = ['Job/report-29000000', 'StatefulSet/cache', 'ReplicaSet/worker-1', 'ReplicaSet/web-1', 'Job/seed'];
  const modelOf = ({ job }) => job.metadata.annotations['podtender.io/modelled-on'];
  const world = new World();
  for (const owner of owners) world.add('v1', { owner });
  expect(modelOf(world.settle())).toBe('deployment/web');
  const early = new World().add('v1', { owner: owners[0] }).run('Failed');
  expect([modelOf(early), modelOf(early.add('v1', { owner: owners[3] }).settle())]).toEqual([
    'cronjob/report',
    'deployment/web',
  ]);
});

test('only a workload with another image gets the three remedies', () => {
  const failing = (image, owner) =>
    new World().release('web:1', { owner: 'ReplicaSet/web-1' }).add(image, { owner }).run('Failed').progress.message;
  expect(failing('redis:7', 'StatefulSet/cache')).toMatch(
    /statefulset\/cache.*no-wait.*spec.selector.*spec.releaseLabel/,
  );
  expect(failing('web:2', 'ReplicaSet/web-1')).not.toContain('no-wait');
});

test('it is named too when forRelease does not fit it, or when the application was migrated after it had failed', () => {
  const [web, cache] = [{ owner: 'ReplicaSet/web-1' }, { owner: 'StatefulSet/cache' }];
  const behind = new World({ spec: { forRelease: 'web:1' } }).release('web:1', web).add('redis:7', cache).settle();
  const overtaken = new World().add('redis:7', cache).run('Failed').release('web:1', web);
  for (const { progress } of [behind, overtaken]) expect(progress.message).toMatch(/statefulset\/cache.*no-wait/);
});

test('a change of the spec replaces a Job only until its migration has begun', () => {
  const skipping = { job: { skipInitContainers: ['wait'] } };
  expect(new World().add('v1').settle().change(skipping).settle().started).toEqual(['v1', 'v1']);
  expect(new World().add('v1').settle().begin().change(skipping).run('Complete').started).toEqual(['v1']);
});

describe('releaseLabel', () => {
  const LABELLED = { releaseLabel: 'version', templateSelector: { matchLabels: { role: 'web' } } };
  const web = (version) => ({ labels: { version, role: 'web' } });
  const worker = (version) => ({ labels: { version } });
  const starts = (world, ...pod) => startsAtOnce(world.admit(...pod), world.migrator);

  test('all pods with one value wait for one Job, also one whose image has not changed', () => {
    const world = new World({ spec: LABELLED }).add('worker:1', worker('1')).release('web:1', web('1'));
    expect([world.serving, starts(world, 'worker:1', worker('2'))]).toEqual([['worker:1', 'web:1'], false]);
    expect(world.add('worker:1', worker('2')).release('web:2', web('2')).started).toEqual(['1', '2']);
  });

  test('adding it holds no running release at any moment, and frees a worker that was held under its image', () => {
    const world = new World({ spec: { ...LABELLED, releaseLabel: undefined } }).release('web:1', web('1'));
    world.add('worker:1', worker('1')).settle().change(LABELLED);
    expect([starts(world, 'web:1', web('1')), starts(world.settle(), 'web:1', web('1'))]).toEqual([true, true]);
    expect([world.serve().serving, world.started, world.says]).toEqual([
      ['web:1', 'worker:1'],
      ['web:1'],
      'MigrationsUpToDate 1',
    ]);
    expect(starts(world.change({ releaseLabel: undefined }).settle(), 'web:1', web('1'))).toBe(true);
  });

  test('adding it in the upgrade that brings a new release skips no migration', () => {
    const world = new World().release('web:1', web('1')).release('worker:1', worker('1'));
    world.add('worker:1', worker('2')).add('web:2', web('2')).change(LABELLED).settle();
    expect(world.serve().serving).not.toContain('web:2');
    expect([world.run('Complete').serve().serving.at(-1), world.started.at(-1)]).toEqual(['web:2', '2']);
  });

  test('nor does it when only a workload with an unchanged image has the new value so far', () => {
    const world = new World().release('web:1', web('1')).release('worker:1', worker('1'));
    world.terminate('web:1').add('worker:1', worker('2')).change({ releaseLabel: 'version' }).settle();
    expect([starts(world, 'web:1', web('1')), starts(world, 'web:2', web('2'))]).toEqual([true, false]);
  });

  test('adding it keeps the fence of a release that has no pod', () => {
    const world = new World({ spec: { post: { command: ['contract'], delay: '0' } } })
      .release('web:1', web('1'))
      .endPost();
    world.release('web:2', web('2')).remove('web:1').settle().endPost().settle().change(LABELLED).settle();
    expect(world.add('web:1', web('1')).run('Complete').serve().serving).toEqual(['web:2']);
    expect([world.ask('allow', '1').serve().serving, world.started]).toEqual([
      ['web:2', 'web:1'],
      ['web:1', 'web:2'],
    ]);
  });

  test('a pod without it is refused, unless its release was running without it', () => {
    const world = new World().release('web:1').change(LABELLED);
    const refusals = () => ['web:1', 'web:2'].map((image) => whyUnlabelled(world.admit(image), world.migrator));
    const expected = [undefined, expect.stringContaining('no label version')];
    expect([refusals(), world.settle() && refusals()]).toEqual([expected, expected]);
  });
});

test('of two releases whose pods were made in one second, the one migrated later is the current one', () => {
  const world = serving().add('v2').run('Complete').serve().add('v1').serve();
  world.pods[2].metadata.creationTimestamp = world.pods[1].metadata.creationTimestamp;
  expect(world.settle().says).toBe('MigrationsSucceeded v2');
});

test('a pod that has succeeded counts before its Job says so, unless it was being deleted', () => {
  const ended = () =>
    new World()
      .add('v1')
      .settle()
      .begin('job', { terminated: { exitCode: 0 } });
  const deleted = ended();
  deleted.jobPods[0].metadata.deletionTimestamp = deleted.time;
  expect([ended().settle().says, deleted.settle().says]).toEqual(['MigrationsSucceeded v1', 'MigrationsRunning v1']);
});
