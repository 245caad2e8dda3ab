// Each HTTP response allocates new buffers. V8 lets tens of MiB of dead ones pile up and then runs full GCs, which cost
// more than the I/O itself. Triggering minor GCs early avoids both.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

const SWEEP_AFTER_BYTES = 2 ** 20;

setFlagsFromString('--expose-gc --no-concurrent-array-buffer-sweeping');
const collector: unknown = runInNewContext('gc');
let sinceSweep = 0;

export function collectGarbage(...options: [{ type: 'minor' }] | []): void {
  if (typeof collector === 'function') Reflect.apply(collector, undefined, options);
}

export function noteReceived(bytes: number): void {
  sinceSweep += bytes;
  if (sinceSweep < SWEEP_AFTER_BYTES) return;
  sinceSweep = 0;
  collectGarbage({ type: 'minor' });
}
