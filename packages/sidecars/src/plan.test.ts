import { describe, expect, test } from 'vitest';
import { pauseAfter } from './escalation.ts';
import { plan } from './plan.ts';
import { resolveRules } from './rules/resolve.ts';

const LABELS = {
  'fluid.io/managed-by': 'fluid',
  'done.sidecar.fluid.io/inject': 'true',
  'serverless.fluid.io/inject': 'true',
};
const running = { running: {} };
const exited = (exitCode) => ({ terminated: { exitCode } });
const preStop = { lifecycle: { preStop: { exec: { command: ['stop'] } } } };
const mount = (name) => ({ name, mountPath: '/mnt/x' });

function podWith({
  states = {},
  sidecar = preStop,
  app = {},
  labels = {},
  metadata,
  restartPolicy = 'Never',
  phase = 'Running',
} = {}) {
  const all = Object.entries({ 'fluid-fuse-0': running, app: exited(0), ...states }).filter(([, state]) => state);
  return {
    metadata: { name: 'p', uid: 'u', labels: { ...LABELS, ...labels }, ...metadata },
    spec: { restartPolicy, containers: all.map(([name]) => ({ name, ...(name === 'app' ? app : sidecar) })) },
    status: { phase, containerStatuses: all.map(([name, state]) => ({ name, state, containerID: `id-${name}` })) },
  };
}

const stepsFor = (pod, more) =>
  plan({ pod, leases: [], attemptOn: () => undefined, policy: { rules: resolveRules() }, now: 1000, ...more });
const rule = (operator, values) => ({
  restartPolicy: 'Never',
  restartPolicyRules: [{ action: 'Restart', exitCodes: { operator, values } }],
});

describe('which sidecars are stopped', () => {
  const one = ['fluid-fuse-0'];
  test.for([
    ['the application exited 0', {}, one],
    ['it exited 1', { states: { app: exited(1) } }, one],
    ['it exited 1 under OnFailure', { restartPolicy: 'OnFailure', states: { app: exited(1) } }, []],
    [
      'it is in CrashLoopBackOff',
      { restartPolicy: 'OnFailure', states: { app: { waiting: { reason: 'CrashLoopBackOff' } } } },
      [],
    ],
    ['it exited 0 under OnFailure', { restartPolicy: 'OnFailure' }, one],
    ['its own policy restarts it', { app: { restartPolicy: 'Always' } }, []],
    [
      "its own policy overrides the pod's",
      { restartPolicy: 'OnFailure', app: { restartPolicy: 'Never' }, states: { app: exited(1) } },
      one,
    ],
    ['its rule names the exit code', { app: rule('In', [42]), states: { app: exited(42) } }, []],
    ['its rule names other codes', { app: rule('In', [42]), states: { app: exited(1) } }, one],
    ['its rule excepts other codes', { app: rule('NotIn', [0]), states: { app: exited(1) } }, []],
    ['a second application waits', { states: { other: { waiting: {} } } }, []],
    ['one sidecar has ended', { states: { 'fluid-fuse-0': exited(0), 'fluid-fuse-1': running } }, ['fluid-fuse-1']],
    ['an application only sounds like a sidecar', { states: { 'my-fluid-fuse-test': running } }, []],
    ['the sidecar has its older name', { states: { 'fluid-fuse-0': null, 'fluid-fuse': running } }, ['fluid-fuse']],
    ['there is no application', { states: { app: null, 'fluid-fuse-1': running } }, []],
    ['the pod always restarts', { restartPolicy: 'Always' }, []],
    ['it is unprivileged', { labels: { 'unprivileged.sidecar.fluid.io/inject': 'true' } }, []],
    ['it is being deleted', { metadata: { deletionTimestamp: 'now' } }, []],
    ['it is Pending', { phase: 'Pending' }, []],
    ['Fluid does not manage it', { labels: { 'fluid.io/managed-by': 'other' } }, []],
    ['the injection is not done', { labels: { 'done.sidecar.fluid.io/inject': 'false' } }, []],
    ['the user did not ask for it', { labels: { 'serverless.fluid.io/inject': 'false' } }, []],
    ['it is for another platform', { metadata: { annotations: { 'serverless.fluid.io/platform': 'other' } } }, []],
    [
      'the deprecated label overrides the platform',
      {
        labels: { 'fuse.sidecar.fluid.io/inject': 'true' },
        metadata: { annotations: { 'serverless.fluid.io/platform': 'other' } },
      },
      one,
    ],
  ])('when %s', ([, pod, expected]) =>
    expect(stepsFor(podWith(pod)).map((step) => step.sidecar.container)).toEqual(expected),
  );
});

describe('which command is run', () => {
  const env = (value) => ({ env: [{ name: 'FLUID_FUSE_MOUNTPOINT', value }] });
  test.for([
    ['preStop comes first', { ...preStop, ...env('/a') }, ['stop']],
    [
      'an empty preStop does not count',
      { lifecycle: { preStop: { exec: { command: [] } } }, ...env('/a b') },
      ['umount', '/a b'],
    ],
    [
      'an empty mount point ends the search',
      { ...env(undefined), volumeMounts: [mount('alluxio-fuse-mount')] },
      undefined,
    ],
    [
      'a mount with a number',
      { volumeMounts: [mount('data'), mount('juicefs-fuse-mount-0')] },
      ['umount', '/mnt/x/juicefs-fuse'],
    ],
    ['a mount without one', { volumeMounts: [mount('jindofs-fuse-mount')] }, ['umount', '/mnt/x/jindofs-fuse']],
    ['the first mount decides', { volumeMounts: [mount('thin-fuse-mount-0'), mount('alluxio-fuse-mount')] }, undefined],
    ['nothing to go by', {}, undefined],
    ['a sidecar that would only start again', { ...preStop, restartPolicy: 'Always' }, undefined],
  ])('%s', ([, sidecar, command]) => {
    expect(stepsFor(podWith({ sidecar }))).toMatchObject([
      command ? { do: 'stop', stop: { command } } : { do: 'give-up' },
    ]);
  });
});

describe('leases', () => {
  const lease = {
    container: 'fluid-fuse-0',
    containerID: 'id-fluid-fuse-0',
    attempts: 1,
    heldUntil: 2000,
    method: 'umount',
  };
  const ended = podWith({ states: { 'fluid-fuse-0': exited(0) }, phase: 'Succeeded' });
  test.for([
    ['one that holds is respected', podWith(), {}, undefined, ['wait']],
    ['one that has lapsed is taken over', podWith(), { heldUntil: 999 }, undefined, ['stop']],
    ['our running command keeps it, lapsed or not', podWith(), { heldUntil: 0 }, {}, ['renew']],
    ['a command that succeeded is not yet a stop', podWith(), {}, { verdict: { accepted: true } }, ['record']],
    [
      'a container that ended is stopped, whatever the command said',
      ended,
      {},
      { verdict: { accepted: false } },
      ['confirm'],
    ],
    [
      'a container that ended with nothing run is no stop of ours',
      ended,
      { method: undefined },
      undefined,
      ['release'],
    ],
    ['a pod that is gone or replaced frees it', undefined, {}, undefined, ['release']],
    ['a restarted sidecar is leased again', podWith(), { containerID: 'earlier' }, undefined, ['stop', 'relapse']],
    [
      'a sidecar that fails under OnFailure is not stopped for good',
      podWith({ restartPolicy: 'OnFailure', states: { 'fluid-fuse-0': exited(1) } }),
      {},
      undefined,
      ['relapse'],
    ],
  ])('%s', ([, pod, change, attempt, expected]) => {
    expect(
      stepsFor(pod, { leases: [{ ...lease, ...change }], attemptOn: () => attempt }).map((step) => step.do),
    ).toEqual(expected);
  });
});

test('pauses double after failures, and are long once the sidecar is stuck', () => {
  const timing = { retryDelay: 2, confirmTimeout: 30, stuckAfter: 4, slowRetryDelay: 300 };
  const pauses = (accepted) => [1, 2, 3, 4, 5].map((attempts) => pauseAfter(attempts, { accepted }, timing));
  expect([pauses(false), pauses(true)]).toEqual([
    [2, 4, 8, 300, 300],
    [30, 30, 30, 30, 300],
  ]);
});
