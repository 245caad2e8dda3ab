import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { Azurite, freePort, openWorkDir } from '@podtender/sandbox';
import { inject, test as base } from 'vitest';
import { startInProcess } from './in-process.ts';
import { TestEnv } from './test-env.ts';

export const cluster = inject('cluster');
/** Lengthens a test under `npm run test:full`. Cases that only it runs go into a file named `*.full.test.ts`. */
export const FULL = Boolean(process.env.TEST_FULL);

export const test = base.extend({
  natsSettings: {},
  azurite: [
    // oxlint-disable-next-line no-empty-pattern -- vitest reads a fixture's needs from this pattern
    async ({}, use) => {
      const workDir = openWorkDir(join(cluster.dir, 'tests', `azurite-${randomBytes(4).toString('hex')}`));
      try {
        await use(await Azurite.start(workDir));
      } finally {
        await workDir.processes.close();
      }
    },
    { scope: 'worker' },
  ],
  testEnv: async ({ task, natsSettings }, use) => {
    const testEnv = new TestEnv(cluster, { startInProcess });
    try {
      await use(await testEnv.open(natsSettings));
      if (task.result?.state === 'fail') console.error(testEnv.logs());
    } finally {
      await testEnv.close();
    }
  },
});

/** Needs the real kubelet, and so root on Linux. In CI the node is required, so nothing is skipped there. */
export const nodeTest = test.skipIf(!cluster.hasNode);

/** For `natsSettings`: a server that also has its monitoring port. */
// oxlint-disable-next-line no-empty-pattern -- vitest reads a fixture's needs from this pattern
export const withMonitoring = async ({}, use) => use({ http: `127.0.0.1:${await freePort()}` });
