import { describe, expect, test } from 'vitest';
import { STRATEGIES, WorkloadWorld } from '../../../../test/support/workload-world.ts';
import { World } from '../../../../test/support/migrator-world.ts';
import { whyWaiting } from '../admission/start.ts';

const DRAIN_MS = 35_000;
const EXCLUSIVE = { 'podtender.io/exclusive': 'True' };

const serving = (strategy) =>
  new WorkloadWorld({ strategy, drainMs: DRAIN_MS, spec: { exclusive: true } }).deploy('v1/a').tries('Complete');
const stopped = (strategy, build = 'v2/a') => serving(strategy).deploy(build).converge().tick(DRAIN_MS).converge();

describe.for(STRATEGIES)('under %s, an exclusive migration', (strategy) => {
  test('lets the old pods serve while admissions drain, runs with none, and fences their release', () => {
    const world = serving(strategy).deploy('v2/a').converge();
    expect([world.says, world.builds, world.started]).toEqual(['StoppingPods v2', ['v1/a', 'v1/a'], ['v1']]);
    world.tick(DRAIN_MS).converge();
    expect([world.builds, world.started, world.replicas]).toEqual([[], ['v1', 'v2'], 2]);
    expect([world.tries('Complete').builds, world.entry('v1').fencedBy]).toEqual([['v2/a', 'v2/a'], 'v2']);
    expect(world.notices.has('held')).toBe(false);
  });

  test('keeps the pods down after a failure, until a rollback brings them back', () => {
    const world = stopped(strategy).tries('Failed', 'Failed', 'Failed');
    expect([world.builds, world.progress.message]).toEqual([[], expect.stringContaining('no pod runs until')]);
    expect([world.rollBack().converge().builds, world.says]).toEqual([['v1/a', 'v1/a'], 'MigrationsSucceeded v1']);
  });

  test.for([
    ['Failed', ['v1/a', 'v1/a'], 'True'],
    ['Complete', [], 'False'],
  ])('holds a rollback until the try has ended as %s', ([outcome, builds, ready]) => {
    const world = stopped(strategy).begin().rollBack().converge();
    expect([world.builds, world.condition('Ready').status]).toEqual([[], 'False']);
    expect([world.tries(outcome).builds, world.condition('Ready').status]).toEqual([builds, ready]);
  });

  test("does not let the same release's old revision start again", () => {
    const world = stopped(strategy, 'v1/b').end('Complete').settle().serve();
    expect(world.builds).not.toContain('v1/a');
    expect(world.converge().builds).toEqual(['v1/b', 'v1/b']);
  });
});

test('a migration that says no-op leaves the rollback free', () => {
  const world = stopped('Recreate').end('Complete', 'job', 'no-op').converge();
  expect(world.rollBack().converge().builds).toEqual(['v1/a', 'v1/a']);
});

test('the hold outlasts a Migrator that is made again', () => {
  const world = stopped('RollingUpdate').recreate().converge();
  expect([world.builds, whyWaiting(world.migrator, 'v1')]).toEqual([[], expect.stringContaining('exclusive')]);
});

test("a pod's annotation makes its release exclusive, and no bare pod is deleted for it", () => {
  const world = new World().release('v1').add('v2', { annotations: EXCLUSIVE }).settle().tick(1000).settle();
  expect([world.started, world.progress.message]).toEqual([['v1'], expect.stringMatching(/waits for pod\/\S+ to end/)]);
  expect(world.remove('v1').run('Complete').serve().serving).toEqual(['v2']);
  expect(world.release('v3').serving).toEqual(['v2', 'v3']);
});

test('a CRD that would drop the hold gets no exclusive Job', () => {
  const world = new World({ prunes: true }).add('v1', { annotations: EXCLUSIVE }).settle();
  expect([world.says, world.started]).toEqual(['Error v1', []]);
});
