import { describe, expect, test } from 'vitest';
import { RETRY_DELAY_MS } from '../../../../test/support/migrator-world.ts';
import { STRATEGIES, WorkloadWorld } from '../../../../test/support/workload-world.ts';

const POST = { command: ['contract'], delay: '0' };
const serving = (options) => new WorkloadWorld(options).deploy('v1/a').tries('Complete');
const failing = (world, build) => world.deploy(build).tries('Failed', 'Failed', 'Failed');
const readiness = (world) => ['Ready', 'Stalled'].map((type) => world.condition(type)?.status);

describe.for(STRATEGIES)('under %s', (strategy) => {
  test('old pods serve through three failed tries and the rollback, and the fixed build rolls out', () => {
    const world = failing(serving({ strategy }), 'v2/a');
    expect([world.builds, world.started, readiness(world)]).toEqual([
      ['v1/a', 'v1/a'],
      ['v1', 'v2', 'v2', 'v2'],
      ['False', 'True'],
    ]);
    expect([world.rollBack().converge().builds, readiness(world)]).toEqual([
      ['v1/a', 'v1/a'],
      ['True', undefined],
    ]);
    expect(world.deploy('v2/a').tries('Complete').builds).toEqual(['v2/a', 'v2/a']);
  });

  test('a try that a rollback overtook is left to end, and proves nothing', () => {
    const world = serving({ strategy }).deploy('v2/a').converge().begin().rollBack().converge();
    expect([readiness(world), world.job.spec.suspend]).toEqual([['True', undefined], false]);
    expect(world.tries('Complete').deploy('v2/a').converge().builds).toEqual(['v1/a', 'v1/a']);
    expect([world.tries('Complete').builds, world.started]).toEqual([
      ['v2/a', 'v2/a'],
      ['v1', 'v2', 'v2'],
    ]);
  });

  test('it proves nothing either when the runner saw neither the rollback nor the redeploy', () => {
    const world = serving({ strategy }).deploy('v2/a').converge().rollBack().begin().deploy('v2/a');
    expect([world.tries('Complete').builds, world.started]).toEqual([
      ['v1/a', 'v1/a'],
      ['v1', 'v2', 'v2'],
    ]);
  });

  test('a new template of the same release is migrated once, and its failure holds no pod of the old one', () => {
    const world = failing(serving({ strategy }), 'v1/b');
    expect([world.says, world.rollBack().killPod().converge().builds]).toEqual([
      'MigrationsFailed v1',
      ['v1/a', 'v1/a'],
    ]);
    expect(world.progress.message).toContain('A later run for v1 failed');
    const before = world.deploy('v1/c').tries('Complete').started.length;
    expect([world.scale(3).killPod().converge().builds, world.started.length]).toEqual([
      ['v1/c', 'v1/c', 'v1/c'],
      before,
    ]);
  });

  test('a workload with no replicas is migrated from its template', () => {
    const world = new WorkloadWorld({ strategy }).deploy('v1/a').scale(0).tries('Complete');
    expect([world.says, world.scale(1).converge().builds, world.started]).toEqual([
      'MigrationsSucceeded v1',
      ['v1/a'],
      ['v1'],
    ]);
  });
});

test('a release that nobody wants gets no further try, and a fixed build does not wait for the backoff', () => {
  const world = serving().deploy('v2/a').converge().end('Failed').settle();
  expect(world.progress.message).toMatch(/runs again for v2 at .*1 of its 3 tries failed/);
  expect([world.deploy('v3/a').converge().started, world.entry('v2').result]).toEqual([['v1', 'v2', 'v3'], 'Failed']);
});

test('the pause doubles with each try that counts', () => {
  const world = serving()
    .deploy('v2/a')
    .converge()
    .end('Failed')
    .settle()
    .tick(RETRY_DELAY_MS)
    .settle()
    .end('Failed')
    .settle();
  expect([world.tick(2 * RETRY_DELAY_MS - 1).settle().started.length, world.tick(1).settle().started.length]).toEqual([
    3, 4,
  ]);
});

test('a try that was disrupted, or failed while another workload was starting, is not counted', () => {
  const world = serving({ tries: 1 }).deploy('v2/a').converge();
  world.end('Failed', 'job', undefined, 'PodFailurePolicy').settle().tick(RETRY_DELAY_MS).settle().startingWorkload =
    'statefulset/db';
  expect(world.end('Failed').settle().progress.message).toMatch(/does not count .*statefulset\/db was still starting/);
  world.startingWorkload = undefined;
  expect([world.tick(RETRY_DELAY_MS).tries('Failed').says, world.started]).toEqual([
    'MigrationsFailed v2',
    ['v1', 'v2', 'v2', 'v2'],
  ]);
});

test('a try that meets its deadline is the last', () => {
  const world = serving().deploy('v2/a').converge().end('Failed', 'job', undefined, 'DeadlineExceeded');
  expect(world.settle().says).toBe('MigrationsFailed v2');
});

test('with runOn: Release, and for an older release, a new template starts at once', () => {
  const once = serving({ spec: { runOn: 'Release' } })
    .deploy('v1/b')
    .converge();
  const older = serving().deploy('v2/a').tries('Complete').deploy('v1/b').converge();
  expect([once.builds, once.started, older.builds, older.started]).toEqual([
    ['v1/b', 'v1/b'],
    ['v1'],
    ['v1/b', 'v1/b'],
    ['v1', 'v2'],
  ]);
});

test("a Job's pod that is left from a rolled-back release stays held, and asks for no try", () => {
  const world = serving().deploy('v2/a').converge().add('v2', { owner: 'Job/report-29000000' }).end('Failed').settle();
  world.rollBack().tick(600_000).converge();
  expect([world.started, readiness(world), world.progress.message]).toEqual([
    ['v1', 'v2'],
    ['True', undefined],
    expect.stringContaining('stays held'),
  ]);
});

test.for(['v1/a', 'v3/a'])("a StatefulSet's held pod of a failed release is replaced when %s is deployed", (build) => {
  const world = failing(serving({ strategy: 'StatefulSet' }), 'v2/a')
    .killPod(1)
    .converge();
  expect(world.builds).toEqual(['v1/a']);
  expect([world.deploy(build).tries('Complete').builds, world.evicted]).toEqual([[build, build], ['v2/a']]);
});

test.for([
  [59_000, ['v1/a', 'v1/a']],
  [61_000, []],
])('of pods that started %d ms before their Migrator, these are replaced one at a time: %j', ([ms, evicted]) => {
  const world = Object.assign(new WorkloadWorld(), { unheld: true }).deploy('v1/a').sync().serve().tick(ms).recreate();
  world.settle().end('Complete').settle();
  expect(world.evicted).toEqual(evicted.slice(0, 1));
  expect([world.converge().evicted, world.builds, world.says]).toEqual([
    evicted,
    ['v1/a', 'v1/a'],
    'MigrationsSucceeded v1',
  ]);
});

test('the old pod goes first when the Job needs a claim that only one pod can have, and the condition says so', () => {
  const world = serving({ strategy: 'Recreate', claims: ['data'] });
  world.accessModes = { data: ['ReadWriteOncePod'] };
  expect([world.deploy('v2/a').converge().builds, world.progress.message]).toEqual([
    [],
    expect.stringMatching(/claim data.*deployment\/web goes first/),
  ]);
});

test('a Job that has no node yet follows the pod that has its claim', () => {
  const world = serving({ strategy: 'Recreate', claims: ['data'] });
  const nodeOfJob = () => JSON.stringify(world.settle().job.spec.template.spec.affinity);
  world.accessModes = { data: ['ReadWriteOnce'] };
  world.deploy('v2/a').pods.at(-1).spec.nodeName = 'first';
  expect(nodeOfJob()).toMatch(/required.*first/);
  world.pods.at(-1).spec.nodeName = 'second';
  expect(nodeOfJob()).toMatch(/required.*second/);
});

describe('the post step', () => {
  const contracted = () =>
    serving({ spec: { post: POST } })
      .endPost()
      .deploy('v2/a')
      .tries('Complete')
      .endPost()
      .converge();

  test('and its fence outlast the Migrator, but not the workloads', () => {
    const world = contracted().rollBack().converge().recreate().converge();
    expect([world.builds, world.ran.length, world.says, readiness(world)]).toEqual([
      ['v2/a', 'v2/a'],
      4,
      'ReleaseFenced v1',
      ['False', 'True'],
    ]);
    world.owners = [{ ...world.owners[0], uid: 'another' }];
    expect(world.recreate().settle().says).toBe('MigrationsRunning v1');
  });

  test('waits ten minutes by default', () => {
    const world = serving({ spec: { post: { command: ['contract'] } } });
    expect([world.tick(500_000).settle().ran.length, world.tick(100_000).settle().ran.length]).toEqual([1, 2]);
  });

  test('waits while a workload is not available, or its pods keep restarting', () => {
    const world = Object.assign(serving({ spec: { post: POST } }).endPost(), { crashing: true })
      .deploy('v2/a')
      .tries('Complete');
    expect([world.postProgress.reason, world.postProgress.message]).toEqual([
      'WaitingForRollout',
      expect.stringContaining('deployment/web'),
    ]);
    world.crashing = false;
    world.pods[0].status.containerStatuses = [
      { name: 'app', restartCount: 3, state: { running: { startedAt: world.time } } },
    ];
    expect([world.settle().postProgress.reason, world.tick(61_000).settle().ran.at(-1)]).toEqual([
      'WaitingForRollout',
      'v2: contract',
    ]);
  });

  test('that has failed shows in Ready only while its release is wanted', () => {
    const world = serving({ spec: { post: POST } })
      .endPost('Failed')
      .converge();
    expect([readiness(world), world.condition('MigrationsReady').status]).toEqual([['False', 'True'], 'True']);
    expect(readiness(world.deploy('v2/a').tries('Complete'))).toEqual(['True', undefined]);
  });
});

describe.for([
  ['ada28d6', {}],
  ['f9db9d9', { format: 2 }],
])('a status that %s wrote', ([, more]) => {
  const upgraded = (build, status) => {
    const world = Object.assign(new WorkloadWorld(), { unheld: true }).deploy('v2/a').sync().serve();
    return Object.assign(world, { unheld: false })
      .deploy(build)
      .recreate({ ...more, lastSuccessfulMigration: 'v2', ...status })
      .converge();
  };
  const migrated = [
    { release: 'v2', result: 'Succeeded', jobUID: 'j2' },
    { release: 'v1', result: 'Succeeded', jobUID: 'j1' },
  ];

  test('keeps its history, runs no Job and replaces no pod, and the next template is migrated', () => {
    const world = upgraded('v2/a', { history: migrated });
    expect([world.started, world.evicted, world.migrator.status.history]).toMatchObject([[], [], migrated]);
    expect(world.deploy('v2/b').converge().started).toEqual(['v2']);
  });

  test('keeps a failure final', () => {
    const world = upgraded('v3/a', {
      history: [{ release: 'v3', result: 'Failed', message: 'exit code 1' }, ...migrated],
    });
    expect([[...world.started], world.says, world.ask('retry', 'v3').started]).toEqual([
      [],
      'MigrationsFailed v3',
      ['v3'],
    ]);
  });
});
