// A harness that cannot fail proves nothing. Each of these takes one guard out of a service, and a run must then fail.
import { readFileSync } from 'node:fs';
import { bundleProduct } from '../../scripts/esbuild.mjs';

export const GUARDS = {
  watcher: {
    file: 'packages/bus/src/published-index.ts',
    guard: ['if (subject !== undefined) throw', 'if (false) throw'],
    faults: ['repeat-messages', 'malformed-messages'],
    caught: /the bus and the look-ups equal/,
  },
  'sidecar-unmounter': {
    file: 'packages/sidecars/src/assess.ts',
    guard: [' && !restartsAfter(pod, container, terminated.exitCode)', ''],
    caught: /was stopped before its work was done/,
  },
  recovery: {
    file: 'services/recovery/src/member.ts',
    guard: ['if (!left || isFinished(phase)) return', 'if (true) return'],
    caught: /the bus and the look-ups equal/,
  },
  'runtimeclass-cache': {
    file: 'services/runtimeclass-cache/src/views.ts',
    guard: ['select: (object) => object', 'select: (object) => classes.peek(object.metadata) ?? object'],
    caught: /the bus and the look-ups equal/,
  },
  injector: {
    file: 'services/injector/src/waiter-api.ts',
    guard: ['ready: why === undefined', 'ready: true'],
    caught: /started before its migration/,
  },
  'migration-runner': {
    file: 'packages/migrations/src/releases/history.ts',
    guard: ["'Skipped', 'Adopted'", "'Skipped', 'Adopted', 'Failed'"],
    caught: /started before its migration/,
  },
  'disk-provisioner': {
    file: 'packages/disks/src/volumes.ts',
    guard: ["status?.phase === 'Released' && claimed", 'claimed'],
    caught: /has not completed|was deleted|is still/,
  },
  'disk-attacher': {
    file: 'services/disk-attacher/src/staging.ts',
    guard: [
      'const { device, session, mustFormat } = attached;',
      'const { device, session } = attached, mustFormat = true;',
    ],
    caught: /has lost its data|the Job read-/,
  },
  'disk-server': {
    file: 'services/disk-server/src/blob-calls.ts',
    guard: [/async write\(.*\{/, '$& if (offset > 0) return;'],
    caught: /has lost its data|has not completed/,
  },
};

export function sourceWithout({ file, guard: [present, absent] }) {
  const source = readFileSync(file, 'utf8');
  const weakened = source.replace(present, absent);
  if (weakened === source) throw new Error(`${file} no longer has the guard: ${present}`);
  return weakened;
}

/** Builds `dist` again with the service's guard taken out, and gives the folder. */
export async function buildWithout(service) {
  const weakened = GUARDS[service];
  const distDir = `test/chaos/dist/without-${service}`;
  const setup = (build) =>
    build.onLoad({ filter: new RegExp(`${weakened.file}$`) }, () => ({
      contents: sourceWithout(weakened),
      loader: 'ts',
    }));
  await bundleProduct(distDir, [{ name: 'without', setup }]);
  return distDir;
}
