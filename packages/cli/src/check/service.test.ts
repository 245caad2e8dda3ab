import { VERSION } from '@podtender/contracts';
import { expect, test } from 'vitest';
import { judgeHealth } from '../health.ts';
import { failed } from './result.ts';
import { judgeService } from './service.ts';

/** The watcher is healthy, and has published no feed. */
function healthWith(recovery) {
  const sighting = (name, more) => ({
    name,
    replicas: [{ service: name, replica: `${name}-0`, version: VERSION, waitingFor: [], ...more }],
  });
  return judgeHealth([sighting('watcher'), sighting('recovery', recovery)], [], Date.now());
}
const crashing = failed('it crashes', 'Read its log.');

test('a service that waits explains its own pod, and one whose trouble only has that word in it does not', () => {
  expect(judgeService('recovery', crashing, healthWith({ waitingFor: ['NATS'] })).message).toMatch(/waiting for NATS/);
  expect(judgeService('recovery', crashing, healthWith({ troubles: ['9 keys are waiting'] }))).toBe(crashing);
});

test("a problem belongs to the service that has it, and a feed's to the watcher, however it is worded", () => {
  const health = { ...healthWith({}), problems: ['recovery of the stream has failed'] };
  expect(['watcher', 'recovery'].map((name) => judgeService(name, undefined, health).status)).toEqual([
    'failed',
    'passed',
  ]);
  const troubled = healthWith({ troubles: ['it is full'] });
  expect(['watcher', 'recovery'].map((name) => judgeService(name, undefined, troubled).message)).toEqual([
    'no feed has been published',
    'recovery (recovery-0): it is full',
  ]);
});
