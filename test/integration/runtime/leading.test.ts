import { sleep, untilAborted } from '@podtender/async';
import { done } from '@podtender/runtime';
import { expect } from 'vitest';
import { test } from '../../support/fixtures.ts';
import { eventually } from '../../support/test-env.ts';
import { startAs } from './start-as.ts';

const leasePath = ({ ownNamespace }) =>
  `/apis/coordination.k8s.io/v1/namespaces/${ownNamespace}/leases/podtender-recovery`;

/** A leader that reconciles one key in each term. */
function startLeader(testEnv, reconcile, leaseDuration = '3s') {
  const control = (term) =>
    void term.control({
      name: 'one',
      idOf: String,
      resync: { keys: () => ['key'], everyMs: 3_600_000 },
      concurrency: 1,
      timeoutMs: 60_000,
      reconcile: (_, guard) => reconcile(guard, term),
    });
  return startAs(testEnv, 'recovery', (manager) => manager.lead({ role: 'one', topic: 'one' }, control), {
    leaseDuration,
  });
}

test.concurrent.for([
  [
    'another replica has had the Lease',
    (testEnv) =>
      testEnv.api('PATCH', leasePath(testEnv), { spec: { holderIdentity: 'other', leaseDurationSeconds: 1 } }),
  ],
  [
    'another has had it and given it back',
    (testEnv) => testEnv.api('PATCH', leasePath(testEnv), { spec: { holderIdentity: '' } }),
  ],
  ['the Lease was deleted', (testEnv) => testEnv.api('DELETE', leasePath(testEnv))],
  ['renewals hung', (testEnv) => testEnv.proxy.fault('lease', () => {}, 3)],
])(
  'work of an old term fails its next check, though the replica leads again, after %s',
  async ([, disturb], { testEnv }) => {
    const terms = [];
    await startLeader(testEnv, async (guard, term) => {
      terms.push({ reconcile: guard, term: term.guard });
      await untilAborted(term.signal);
      return done;
    });
    await eventually('the first term', () => terms.length === 1);
    expect(terms[0].reconcile.assertActive).not.toThrow();
    await disturb(testEnv);
    await eventually('the second term', () => terms.length === 2);

    for (const guard of Object.values(terms[0])) {
      expect(guard.assertActive).toThrow('no longer holds the Lease');
      expect(guard.signal.aborted).toBe(true);
    }
    expect(terms[1].reconcile.assertActive).not.toThrow();
  },
);

test.concurrent('after SIGTERM the Lease is renewed until a long reconcile has ended, and then released', async ({
  testEnv,
}) => {
  const story = [];
  const outlastLease = async (guard, term) => {
    story.push('begun');
    await untilAborted(term.signal);
    await sleep(11_000);
    guard.assertActive();
    story.push('finished');
    return done;
  };
  // A shorter Lease runs out when one renewal is slow on a busy machine.
  const leader = await startLeader(testEnv, outlastLease, '9s');
  await eventually('the reconcile', () => story.length === 1);
  const standby = await startLeader(testEnv, async () => (story.push('taken over'), done));
  await leader.stop();
  await eventually('the takeover', () => story.includes('taken over'));
  expect(story).toEqual(['begun', 'finished', 'taken over']);

  await standby.stop();
  expect((await testEnv.api('GET', leasePath(testEnv))).spec.holderIdentity).toBe('');
});

test.concurrent('a standby hears of the renewals on the bus, and reads the Lease only when they stop', async ({
  testEnv,
}) => {
  const story = [];
  const leader = await startLeader(testEnv, async () => (story.push('first'), done), '10s');
  await eventually('the first term', () => story.length === 1);
  await startLeader(testEnv, async () => (story.push('second'), done), '10s');
  const calls = (method) => testEnv.proxy.of('lease').filter((call) => call.method === method).length;
  // On a busy machine a renewal may be late, which rightly makes the standby read.
  await eventually('three renewals with no read between them', async () => {
    const [reads, writes] = [calls('GET'), calls('PUT')];
    await eventually('the renewals', () => calls('PUT') >= writes + 3);
    return calls('GET') === reads;
  });
  await leader.stop();
  await eventually('the takeover', () => story.length === 2);
  expect(story).toEqual(['first', 'second']);
});

test.concurrent('a leader that cannot reach NATS resigns for a standby that can, and for no other', async ({
  testEnv,
}) => {
  const story = [];
  const start = (name, natsUrl) =>
    startAs(
      testEnv,
      'recovery',
      (manager) => manager.lead({ role: 'one', topic: 'one' }, () => void story.push(name)),
      {
        leaseDuration: '6s',
        ...(natsUrl && { natsUrl }),
      },
    );
  await start('cut off', 'nats://127.0.0.1:1');
  await eventually('the first term', () => story.length === 1);
  await start('also cut off', 'nats://127.0.0.1:1');
  const lease = () => testEnv.api('GET', leasePath(testEnv));
  await eventually(
    'the leader to say so',
    async () => (await lease()).metadata.annotations?.['podtender.io/leader-unfit'],
  );
  await sleep(3000);
  expect((await lease()).spec.leaseTransitions).toBe(0);
  await start('connected');
  await eventually('the takeover', () => story.length === 2);
  expect(story).toEqual(['cut off', 'connected']);
});
