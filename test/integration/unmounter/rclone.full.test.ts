import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { nodeTest as test } from '../../support/fixtures.ts';
import { kubectl } from '../../support/helm.ts';
import { imageOf } from '../../support/neighbours.ts';
import { app, container, runPod, startBoth, statusOf, untilPhase, untilPod } from '../../support/sidecar-pods.ts';
import { istioProxy } from '../../support/stand-ins.ts';

test("a pod that writes through rclone's write-back cache ends with its file in the store, which a plain unmount loses", async ({
  testEnv,
}) => {
  const image = await imageOf('rclone', 'fusermount3');
  const store = join(testEnv.workDir.dir, 'store');
  mkdirSync(store);
  const mounts = (mountPropagation) => [
    { name: 'shared', mountPath: '/shared', mountPropagation },
    { name: 'store', mountPath: '/store' },
  ];
  const volumes = [
    { name: 'shared', emptyDir: {} },
    { name: 'store', hostPath: { path: store } },
  ];
  const write = (name, script, more, annotations) => {
    const sidecar = container('rclone', `mkdir /shared/out; ${script}`, {
      image,
      volumeMounts: mounts('Bidirectional'),
      securityContext: { privileged: true },
      ...more,
    });
    const work = app(
      `until grep -q fuse.rclone /proc/mounts; do sleep 0.2; done; mkdir /shared/out/${name}; echo done >/shared/out/${name}/report`,
      { volumeMounts: mounts('HostToContainer') },
    );
    return runPod(testEnv, name, [sidecar, work], { volumes, annotations });
  };
  const cached = (delay) => `exec rclone mount /store /shared/out/ --vfs-cache-mode writes --vfs-write-back ${delay}`;
  await Promise.all([
    startBoth(testEnv),
    write('built-in', cached('8s')),
    // Its settings are in no flag, and its own hook would unmount at once.
    write(
      'hooked',
      'export RCLONE_CACHE_DIR="/my cache" RCLONE_VFS_CACHE_MODE=full RCLONE_VFS_WRITE_BACK=8s; verb=mount; rclone "$verb" /store /shared/out',
      { name: 'files', lifecycle: { preStop: { exec: { command: ['umount', '/shared/out'] } } } },
      { 'podtender.io/sidecars': 'files=named' },
    ),
    write('uncached', 'exec rclone mount /store /shared/out'),
    write('control', cached('1h'), {}, { 'podtender.io/skip': 'true' }),
    // Here rclone is the work.
    runPod(testEnv, 'copying', [container('rclone', 'rclone version', { image }), istioProxy()]),
  ]);

  for (const name of ['built-in', 'hooked', 'uncached']) {
    await untilPhase(testEnv, name, 'Succeeded');
    expect(readFileSync(join(store, name, 'report'), 'utf8')).toBe('done\n');
  }
  await untilPhase(testEnv, 'copying', 'Succeeded');
  await untilPod(testEnv, 'control', 'its work', (pod) => statusOf(pod, 'app').state.terminated);
  await kubectl('exec', '-n', testEnv.namespace, 'control', '-c', 'rclone', '--', 'umount', '/shared/out');
  await untilPhase(testEnv, 'control', 'Succeeded');
  expect(existsSync(join(store, 'control', 'report'))).toBe(false);
});
