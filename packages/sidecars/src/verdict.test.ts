import { expect, test } from 'vitest';
import { judge } from './verdict.ts';

const verdictOn = (result) => judge(result, { method: 'umount', command: [] }, 60_000);
const exited = (code, stderr = '') => ({ kind: 'exited', code, stderr });

test.for([
  exited(0),
  exited(137),
  exited(32, 'umount: /mnt: not mounted.'),
  exited(1, 'umount: /mnt: mountpoint not found'),
  exited(32, 'umount: /mnt: no mount point specified.'),
  exited(1, "umount: can't unmount /mnt: Invalid argument"),
  { kind: 'refused', code: 500, message: 'unable to upgrade connection: container not found ("fluid-fuse-0")' },
  { kind: 'refused', code: 404, message: 'pods "p" not found' },
])('%j is no error', (result) => expect(verdictOn(result)).toEqual({ accepted: true }));

test.for([
  [exited(32, 'umount: /hunter2: target is busy.'), 'umount exited with 32 (target is busy)'],
  [exited(1, 'hunter2: Invalid argument'), 'umount exited with 1'],
  [
    { kind: 'failed', message: 'exec: "hunter2": executable file not found in $PATH' },
    'the container runtime could not run umount (executable file not found): the image has no such program; use an image that has, or a rule with another action',
  ],
  [
    { kind: 'refused', code: 502, message: 'Get "https://node/exec?command=hunter2&x=1": EOF' },
    'the API server answered the exec with 502: Get "https://node/exec": EOF',
  ],
])('%j is a failure, told without the command or its output', ([result, why]) => {
  expect(verdictOn(result)).toMatchObject({ accepted: false, why });
});
