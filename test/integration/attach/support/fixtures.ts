import { DISK_PROGRAMS } from '@podtender/sandbox';
import { cluster, test as base } from '../../../support/fixtures.ts';
import { BlobProxy } from './blob-proxy.ts';
import { newDisk } from './blobs.ts';
import { exportDisk } from './export.ts';
import { Machine } from './machine.ts';

export const test = base.extend({
  proxy: async ({ azurite }, use) => {
    const proxy = await new BlobProxy(azurite.port).listen();
    await use(proxy);
    proxy.close();
  },
  /** Makes a disk whose URI leads through the proxy. */
  makeDisk: ({ azurite, proxy }, use) => use((options) => newDisk(azurite, { port: proxy.port, ...options })),
  disk: async ({ makeDisk }, use) => use(await makeDisk()),
  // oxlint-disable-next-line no-empty-pattern -- vitest reads a fixture's needs from this pattern
  serve: async ({}, use) => {
    const opened = [];
    await use(async (disk, options) => opened[opened.push(await exportDisk(disk, options)) - 1]);
    for (const each of opened) each.close();
  },
  /** Makes a machine, with nothing started. It names `proxy` so as to be closed first. */
  makeMachine: async ({ testEnv, proxy }, use) => {
    void proxy;
    await testEnv.workDir.programs.ensure(DISK_PROGRAMS);
    const made = [];
    await use((name) => made[made.push(new Machine(testEnv, name)) - 1]);
    for (const machine of made) await machine.close();
  },
  machine: async ({ makeMachine }, use) => use(await makeMachine('a').start()),
});

/** Mounts things, and so needs root and the sandbox's node. */
export const nodeTest = test.skipIf(!cluster.hasNode);

/** The gRPC code and message of a call that must fail. */
export function refusal(call) {
  return call.then(
    () => 'it succeeded',
    ({ code, details }) => `${code} ${details}`,
  );
}
