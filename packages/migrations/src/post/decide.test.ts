import fc from 'fast-check';
import { expect, test } from 'vitest';
import { World } from '../../../../test/support/migrator-world.ts';
import { latestOf } from '../releases/history.ts';
import { whyWaiting } from '../admission/start.ts';

const DRAIN_MS = 35_000;
const POST = { command: ['contract'], delay: '0' };

/** v2 is migrated and serves, and a pod of v1 is left. */
function rolledOut(post = POST, spec) {
  const world = new World({ drainMs: DRAIN_MS })
    .release('v1')
    .add('v2')
    .change({ post, ...spec });
  world.run('Complete').serve().settle().ran = [];
  return world;
}
const drained = (world) => world.settle().tick(DRAIN_MS).settle();
const begun = (post) => drained(rolledOut(post).remove('v1')).begin('postJob');
const holds = (world, release) => whyWaiting(world.migrator, release) !== undefined;
const template = (image, metadata) => ({ metadata: { ...metadata }, spec: { containers: [{ name: 'app', image }] } });

test('the step starts after the last old pod is gone, not while it terminates', () => {
  const world = drained(rolledOut().terminate('v1').tick(60_000));
  expect([world.ran, world.postProgress.reason]).toEqual([[], 'WaitingForOldPods']);
  expect(
    world
      .remove('v1')
      .settle()
      .tick(DRAIN_MS - 1)
      .settle().ran,
  ).toEqual([]);
  expect(world.tick(1).settle().endPost().settle().entry('v2').post.state).toBe('Succeeded');
  expect([drained(world).ran, world.condition('PostMigrationsReady').status]).toEqual([['v2: contract'], 'True']);
});

test.for([
  ['an old release', { template: template('v1') }, true],
  ['an old release in a mirror', { template: template('mirror.example.com/v1'), replicas: 1 }, true],
  ['a release that never ran', { template: template('v0') }, true],
  ['this release', { template: template('v2') }, false],
  [
    'a bystander',
    { template: template('redis:7', { annotations: { 'migrations.coderanger.net/no-wait': 'true' } }) },
    false,
  ],
])('a workload on %s', ([, workload, waits]) => {
  const world = rolledOut().remove('v1');
  world.namespace.sources = [{ name: 'cronjob/report', replicas: 0, ...workload }];
  expect([drained(world).ran.length, world.postProgress.message.includes('cronjob/report')]).toEqual([
    waits ? 0 : 1,
    waits,
  ]);
});

test('the step waits for a Ready pod, its delay from the last old pod, and approval', () => {
  const world = rolledOut({ ...POST, delay: '10m', approval: 'Manual' })
    .tick(600_000)
    .remove('v1');
  const reasonAfter = (ms) => world.tick(ms).settle().postProgress.reason;
  world.pods[0].status.conditions = [];
  expect([reasonAfter(0), world.serve() && reasonAfter(599_000), reasonAfter(1000)]).toEqual([
    'WaitingForReadyPod',
    'WaitingForDelay',
    'WaitingForApproval',
  ]);
  expect([holds(world, 'v1'), drained(world.ask('approve', 'v2')).ran]).toEqual([false, ['v2: contract']]);
});

test('after a skipped migration the step needs approval', () => {
  const world = new World({ spec: { post: POST } }).add('v1').run('Failed').ask('skip', 'v1').serve().settle();
  expect(world.postProgress.reason).toBe('WaitingForApproval');
});

test("after a rollback old pods start at once, and the step runs when its release is back, with that one's command", () => {
  const world = rolledOut()
    .change({ post: { command: ['older'] } })
    .add('v1')
    .remove('v2');
  expect([drained(world).serve().serving, world.ran]).toEqual([['v1', 'v1'], []]);
  expect(drained(world.change({ post: POST }).add('v2').serve().remove('v1')).ran).toEqual(['v2: contract']);
});

test('a rollback after the step is held until it is allowed, whatever the spec says by then', () => {
  const world = begun().endPost().settle().change({ post: undefined }).add('v1').settle().serve();
  expect([world.serving, whyWaiting(world.migrator, 'v1')]).toEqual([
    ['v2'],
    expect.stringContaining('allow -n shop db --release v1'),
  ]);
  expect([world.ask('allow', 'v1').serve().serving, world.started]).toEqual([
    ['v2', 'v1'],
    ['v1', 'v2'],
  ]);
});

test('an older release that had failed is fenced too, and its migration does not run on the newer schema', () => {
  const world = new World({ spec: { post: POST } })
    .add('v1')
    .run('Failed')
    .remove('v1')
    .release('v2')
    .endPost()
    .settle();
  expect([world.add('v1').settle().started, holds(world, 'v1')]).toEqual([['v1', 'v2'], true]);
});

test('no fence stays after a no-op, and none goes up with rollback: Allow', () => {
  expect(holds(begun().endPost('Complete', 'no-op\n').settle(), 'v1')).toBe(false);
  const allowing = begun({ ...POST, rollback: 'Allow' });
  expect([allowing.ran, holds(allowing, 'v1')]).toEqual([['v2: contract'], false]);
});

test("a no-op leaves an earlier release's fence", () => {
  const world = drained(begun().endPost().settle().release('v3').remove('v2')).endPost('Complete', 'no-op').settle();
  expect([holds(world, 'v1'), holds(world, 'v2')]).toEqual([true, false]);
});

test.for(['before', 'after'])(
  'an old pod that is admitted just %s the fence runs, and the step waits for it',
  (when) => {
    const world = rolledOut().remove('v1');
    const pod = (when === 'before' ? world : world.settle()).admit('v1');
    world.settle().tick(30_000).pods.push(pod);
    expect([drained(world).serve().serving, world.ran]).toEqual([['v2', 'v1'], []]);
  },
);

test.for(['could run', 'runs'])('a release that arrives while the step %s waits for it', (when) => {
  const world = (when === 'runs' ? begun() : rolledOut().remove('v1')).add('v3');
  expect([drained(world).says, world.ran]).toEqual(['WaitingForPostStep v3', ['v2: contract']]);
  expect(world.endPost().settle().ran).toEqual(['v2: contract', 'v3: expand']);
});

test("a step that cannot run yet is superseded, and the next release's runs in its time", () => {
  const world = drained(drained(rolledOut().add('v3').settle().remove('v1')).run('Complete').serve().remove('v2'));
  expect([world.entry('v2').post.state, world.ran]).toEqual(['Superseded', ['v3: expand', 'v3: contract']]);
});

test('a failed step keeps its fence and holds no pod of its release; a retry takes the fixed spec', () => {
  const world = drained(
    begun()
      .endPost('Failed')
      .change({ post: { ...POST, command: ['fixed'] } }),
  );
  expect([world.postProgress.reason, world.says, holds(world, 'v1'), holds(world, 'v2')]).toEqual([
    'PostMigrationsFailed',
    'MigrationsSucceeded v2',
    true,
    false,
  ]);
  expect(world.ask('retry-post', 'v2').ran).toEqual(['v2: contract', 'v2: fixed']);
  world.endPost('Failed').settle().ask('skip-post', 'v2');
  expect([world.postProgress.reason, holds(world, 'v1')]).toEqual(['PostMigrationsSkipped', true]);
});

test('a step whose Job is deleted has failed, and does not run again unasked', () => {
  const world = drained(Object.assign(begun(), { postJob: undefined, postJobPods: [] }));
  expect([world.postProgress.message, world.ran]).toEqual([expect.stringContaining('was deleted'), ['v2: contract']]);
});

test('a step that is added to a serving release runs for it, unless the pods of the next follow', () => {
  const added = () =>
    new World({ drainMs: DRAIN_MS }).release('v1').release('v2').remove('v1').change({ post: POST }).settle();
  expect(drained(added()).ran.at(-1)).toBe('v2: contract');
  expect(drained(added().add('v3')).ran.slice(2)).toEqual(['v3: expand']);
});

test("a step that comes with the next release does not run for this one, before that one's pods or after its rollback", () => {
  const world = new World({ drainMs: DRAIN_MS }).release('v1').change({ post: POST });
  world.namespace.sources = [{ name: 'statefulset/web', template: template('v2'), replicas: 1 }];
  expect(drained(world).postProgress.reason).toBe('WaitingForWorkloads');
  world.add('v2').run('Failed').remove('v2').namespace.sources = [];
  expect([drained(world).postProgress.reason, world.ran]).toEqual(['WaitingForApproval', ['v1: expand', 'v2: expand']]);
});

test('a step whose spec has moved on before its release is migrated is superseded', () => {
  const world = new World({ spec: { forRelease: 'v1', post: POST } })
    .add('v1')
    .settle()
    .begin()
    .change({ forRelease: 'v2' });
  expect(world.run('Complete').entry('v1').post.state).toBe('Superseded');
});

test('without forRelease, a looser spec is told of, and taken only on a retry', () => {
  const world = drained(
    rolledOut({ ...POST, approval: 'Manual' })
      .remove('v1')
      .change({ post: POST }),
  );
  expect([world.ran, world.notices.has('spec-changed')]).toEqual([[], true]);
  expect(drained(world.ask('retry-post', 'v2')).ran).toEqual(['v2: contract']);
});

test('a Job that cannot start is replaced when its spec is fixed, and its fence still gives way to a rollback', () => {
  const stuck = () =>
    drained(rolledOut(POST, { forRelease: 'v2' }).remove('v1'))
      .tick(301_000)
      .change({ post: { ...POST, command: ['fixed'] } });
  expect(stuck().settle().ran).toEqual(['v2: contract', 'v2: fixed']);
  expect(stuck().add('v1').settle().serve().serving).toEqual(['v2', 'v1']);
});

test('a step that is taken out of the spec does not run', () => {
  const world = drained(rolledOut().remove('v1').settle().change({ post: undefined }));
  expect([world.ran, holds(world, 'v1'), world.condition('PostMigrationsReady')]).toEqual([[], false, undefined]);
});

test.for([undefined, 'v2'])("the step is the one that its own release's spec gave (forRelease: %s)", (forRelease) => {
  const next = { image: 'tools:3', post: { command: ['next'] }, forRelease: forRelease && 'v3' };
  const world = drained(rolledOut(POST, { image: 'tools:2', forRelease }).change(next).settle().remove('v1'));
  expect([world.ran, world.postJob.order.work.image]).toEqual([['v2: contract'], 'tools:2']);
});

test('whatever the order of pods, Jobs and crashes, a step runs once, alone, as its own, and never beside older code', () => {
  const image = fc.constantFrom('v1', 'v2', 'v3');
  const event = fc.oneof(
    {
      weight: 3,
      arbitrary: fc.tuple(fc.constantFrom('rollOut', 'rollOut', 'inFlight', 'terminate', 'remove', 'keepOnly'), image),
    },
    {
      weight: 3,
      arbitrary: fc.tuple(fc.constantFrom('end', 'endPost'), fc.constantFrom('Complete', 'Complete', 'Failed')),
    },
    { weight: 3, arbitrary: fc.tuple(fc.constant('pass'), fc.constantFrom(1, 3)) },
    { weight: 4, arbitrary: fc.constantFrom(['settle'], ['settle'], ['serve'], ['land']) },
    { weight: 2, arbitrary: fc.tuple(fc.constant('tick'), fc.constantFrom(10_000, DRAIN_MS)) },
  );
  const numRuns = process.env.TEST_FULL ? 500 : 200;
  let stepsBesideFences = 0;
  const check = (events) => {
    const world = new World({ drainMs: DRAIN_MS, spec: { forRelease: 'v1' } }).release('v1');
    const specOf = (release) => ({ forRelease: release, post: { ...POST, command: [`contract ${release}`] } });
    let inFlight = [];
    const actions = {
      rollOut: (release) => world.change(specOf(release)).add(release),
      keepOnly: (release) => void (world.pods = world.pods.filter(({ spec }) => spec.containers[0].image === release)),
      inFlight: (release) => inFlight.push({ by: world.clock + DRAIN_MS - 1000, pod: world.admit(release) }),
      land: () => world.pods.push(...inFlight.splice(0, 1).map(({ pod }) => pod)),
    };
    const migrated = ['v1'];
    const fenced = new Set();
    const finish = Array(4).fill([
      ['settle'],
      ['endPost', 'Complete'],
      ['end', 'Complete'],
      ['settle'],
      ['serve'],
      ['keepOnly', 'last'],
      ['settle'],
      ['tick', DRAIN_MS],
    ]);
    const start = [['rollOut', 'v2'], ['settle'], ['end', 'Complete'], ['settle'], ['serve']];
    for (const [action, argument] of [...start, ...events, ['rollOut', 'last'], ...finish.flat()]) {
      const before = world.ran.length;
      (actions[action] ?? world[action].bind(world))(argument);
      world.pods.push(...inFlight.flatMap(({ by, pod }) => (by <= world.clock ? pod : [])));
      inFlight = inFlight.filter(({ by }) => by > world.clock);
      const { job, postJob } = world;
      const { release: latest } = latestOf(world.migrator.status);
      if (!migrated.includes(latest)) migrated.push(latest);
      for (const line of world.ran.slice(before).filter((each) => each.includes('contract'))) {
        const { release } = postJob.order;
        expect([line, migrated.at(-1)]).toEqual([`${release}: contract ${release}`, release]);
        expect(world.ran.filter((each) => each === line)).toHaveLength(1);
        for (const older of migrated.slice(0, -1)) fenced.add(older);
        if (release !== 'last' && release !== 'v1') stepsBesideFences++;
      }
      expect(world.serving.filter((release) => fenced.has(release))).toEqual([]);
      expect([job, postJob].filter((each) => each && !each.spec.suspend && !each.status).length).toBeLessThan(2);
    }
    expect([world.entry('last').post.state, Boolean(world.killed)]).toEqual(['Succeeded', false]);
  };
  fc.assert(fc.property(fc.array(event, { maxLength: 60, size: 'max' }), check), { seed: 14, numRuns });
  expect(stepsBesideFences).toBeGreaterThan(process.env.TEST_FULL ? 25 : 5);
}, 120_000);
