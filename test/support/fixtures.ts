import { inject, test as base } from 'vitest';
import { Lab } from './lab.ts';

export const cluster = inject('cluster');
export const FULL = Boolean(process.env.TEST_FULL);

export const test = base.extend({
  natsSettings: {},
  lab: async ({ task, natsSettings }, use) => {
    const lab = new Lab(cluster);
    try {
      await use(await lab.open(natsSettings));
      if (task.result?.state === 'fail') console.error(lab.logs());
    } finally {
      await lab.close();
    }
  },
});

/** Needs the real kubelet, and so root on Linux. In CI the node is required, so nothing is skipped there. */
export const nodeTest = test.skipIf(!cluster.hasNode);
