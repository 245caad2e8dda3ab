import { expect, test } from 'vitest';
import { stopSequenceOf } from './actions.ts';

const rule = { name: 'mine', stop: [{ unmount: '$POINT' }] };
const courseFor = (container, point = '/mnt') => {
  const containers = [{ name: 'mount', env: [{ name: 'POINT', value: point }], ...container }];
  return stopSequenceOf(
    { metadata: { name: 'p' }, spec: { restartPolicy: 'Never', containers } },
    { container: 'mount', rule },
  );
};

test.for([
  [{ image: 'juicedata/juicefs-fuse:ce' }, "the wait for JuiceFS's uploads"],
  [{ command: ['sh', '-c', '/bin/mount.juicefs redis://db /jfs'] }, "the wait for JuiceFS's uploads"],
  [{ image: 'rclone/rclone' }, "the wait for rclone's uploads"],
  [{ image: 'alluxio/alluxio' }, undefined],
])('under any rule, the stop of %o comes after %s', ([container, method]) => {
  expect(courseFor(container).drain?.method).toBe(method);
});

test('blobfuse2 is left running only while it writes lazily', () => {
  const mount = (...flags) => courseFor({ command: ['blobfuse2', 'mount', '/mnt', ...flags] });
  expect(mount('--lazy-write')).toEqual({ stages: [], advice: [expect.stringContaining('remove that flag')] });
  expect([mount().stages.length, mount('--lazy-write=false').stages.length]).toEqual([1, 1]);
});

test('a mount point that looks like a flag stays an argument', () => {
  expect(courseFor({}, '-a').stages[0].stop.command).toEqual(['umount', '--', '-a']);
});
