import { expect, test } from 'vitest';
import { World } from '../../../../test/support/migrator-world.ts';
import { WorkloadWorld } from '../../../../test/support/workload-world.ts';

const runsOf = ({ migrator }) =>
  migrator.status.runs
    .toReversed()
    .map(({ step, release, trigger, by, result }) => [step, release, trigger, by, result].filter(Boolean).join(' '));

test('each try is recorded with what set it off, and the record outlasts the Migrator', () => {
  const world = new WorkloadWorld().deploy('v1/a').tries('Failed', 'Complete');
  world.deploy('v1/b').tries('Failed', 'Failed', 'Failed').ask('retry', 'v1');
  world.end('Failed').settle().ask('skip', 'v1').converge();
  world.deploy('v2/a').converge().begin().rollBack().tries('Complete');
  expect(runsOf(world.recreate().converge())).toEqual([
    'migration v1 NewRelease Failed',
    'migration v1 NextTry Succeeded',
    'migration v1 NewRevision Failed',
    'migration v1 NextTry Failed',
    'migration v1 NextTry Failed',
    'migration v1 Request someone Failed',
    'migration v1 Request someone Skipped',
    'migration v2 NewRelease Overtaken',
  ]);
});

test('a post step is recorded with who approved it, and a deleted Job as such', () => {
  const world = new World({ spec: { post: { command: ['contract'], delay: '0', approval: 'Manual' } } }).release('v1');
  world.ask('approve', 'v1').postJob = undefined;
  expect(runsOf(world.settle())).toEqual(['migration v1 NewRelease Succeeded', 'post v1 Request someone Deleted']);
});

test('a status from before runs were recorded gives the last run of each release', () => {
  const history = [
    { release: 'v2', result: 'Succeeded', post: { state: 'Succeeded' } },
    { release: 'v1', result: 'Adopted' },
  ];
  expect(runsOf(new World({ status: { history } }))).toEqual(['migration v2 Succeeded', 'post v2 Succeeded']);
});

test('only the last 50 runs are kept', () => {
  const world = new World();
  for (let version = 1; version <= 52; version++) world.remove(`v${version - 1}`).release(`v${version}`);
  expect([runsOf(world).length, runsOf(world)[0]]).toEqual([50, 'migration v3 NewRelease Succeeded']);
});
