import { View } from '@podtender/bus';
import { podSchema } from '@podtender/contracts';
import fc from 'fast-check';
import { expect } from 'vitest';
import { answer } from '../../support/api-proxy.ts';
import { FULL, test } from '../../support/fixtures.ts';
import { eventually } from '../../support/test-env.ts';

const name = fc.constantFrom('a', 'b', 'c.d', 'e', 'f');
const change = fc.tuple(fc.constantFrom('create', 'label', 'finish', 'delete', 'replace'), name);
const fault = fc.tuple(fc.constantFrom('kill', 'start', 'start', 'expire', 'wipe', 'restartBus', 'settle'));
const scenario = fc.array(fc.oneof({ weight: 2, arbitrary: change }, fault), { minLength: 40, maxLength: 40 });

const essence = ({ metadata, status }) => [metadata.name, metadata.uid, metadata.labels, status.phase];
const sorted = (pods) => pods.map(essence).sort();

function stepsFor(testEnv) {
  let watcher;
  let labels = 0;
  const ifPresent = (act) => async (pod) => (await testEnv.getPod(pod)) && act(pod);
  const steps = {
    create: async (pod) => (await testEnv.getPod(pod)) ?? testEnv.createPod(pod),
    label: ifPresent((pod) => testEnv.label(pod, { step: String(++labels) })),
    finish: ifPresent((pod) => testEnv.setStatus(pod, { phase: 'Succeeded' })),
    delete: ifPresent((pod) => testEnv.deletePod(pod)),
    replace: (pod) => steps.delete(pod).then(() => testEnv.createPod(pod)),
    start: async () =>
      (watcher = watcher?.running ? watcher : await testEnv.start('watcher', { pageSize: 2, natsTimeout: '2s' })),
    kill: () => testEnv.crash(watcher),
    expire: () => {
      testEnv.proxy.fault('watch', answer(410));
      testEnv.proxy.endWatches();
    },
    wipe: () => testEnv.nats.wipe(),
    restartBus: () => testEnv.nats.stop().then(() => testEnv.nats.resume()),
    // Lets the next faults meet a watcher that is synced, and not one that is still starting.
    settle: () => steps.start().then(() => testEnv.checkpoint()),
  };
  return steps;
}

const seeds = process.env.TEST_SEED
  ? [Number(process.env.TEST_SEED)]
  : Array.from({ length: FULL ? 16 : 3 }, (_, index) => index + 1);

test.for(seeds)(
  'any mix of changes, kills, expired watches and wipes ends with the bus equal to the API server (seed %i)',
  async (seed, { testEnv }) => {
    testEnv.spawn('watcher');
    const [plan] = fc.sample(scenario, { seed, numRuns: 1 });
    const view = new View(testEnv.bus, { resource: 'pods', schema: podSchema, select: (pod) => pod });
    void view.run(testEnv.signal);
    const steps = stepsFor(testEnv);
    for (const [step, pod] of [['settle'], ...plan, ['start']]) await steps[step](pod);

    const truth = sorted((await testEnv.api('GET', testEnv.pods)).items);
    await eventually(`convergence after ${plan.map((step) => step.join(' ')).join(', ')}`, async () => {
      const live = Object.values(await testEnv.states()).filter(({ deleted }) => !deleted);
      expect(sorted(live.map(({ object }) => object))).toEqual(truth);
      expect(sorted(view.list())).toEqual(truth);
      return true;
    });
  },
);
