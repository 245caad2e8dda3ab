import { sleep } from '@podtender/async';
import fc from 'fast-check';
import { expect } from 'vitest';
import { FULL } from '../../support/fixtures.ts';
import { MIB } from './support/blobs.ts';
import { test } from './support/fixtures.ts';
import { FLUSH, FUA, READ, TRIM, WRITE, WRITE_ZEROES } from './support/nbd-client.ts';

const SEEDS = process.env.TEST_SEED ? [Number(process.env.TEST_SEED)] : FULL ? [1, 2, 3, 4, 5, 6, 7, 8] : [1, 2];
const SIZE = 12 * MIB;
const STEPS = 400;
const TIMEOUT_MS = 1500;

const weighted = (weights) =>
  fc.oneof(...Object.entries(weights).map(([name, weight]) => ({ arbitrary: fc.constant(name), weight })));
const upTo = (max) => fc.noBias(fc.integer({ min: 0, max }));

/** Most steps fall in a few sectors, so that they overlap and adjoin all the time. */
const steps = fc.record({
  kind: weighted({ write: 9, forced: 1, read: 7, trim: 1, zeros: 1, flush: 1 }),
  range: fc.oneof(
    { weight: 60, arbitrary: fc.tuple(upTo(96), upTo(15)) },
    { weight: 1, arbitrary: fc.tuple(upTo(4000), upTo(12_000)) },
  ),
  together: upTo(9),
});

const faults = fc.record({
  kind: weighted({ none: 160, delay: 16, lost: 6, unanswered: 5, error: 3, busy: 4, hang: 1 }),
  ms: upTo(80),
});

/** A call whose caller never learnt its outcome arrives later, on top of newer data, and then arrives again. */
function misbehave(proxy, plan) {
  const stragglers = [];
  const replays = [];
  const seen = new Set();
  const replay = (call) => replays.push(call.deliver().then(({ status }) => ({ kind: call.kind, status })));
  const behaviours = {
    none: (call) => call.pass(),
    delay: (call, ms) => sleep(ms).then(call.pass),
    busy: (call) => call.refuse(503, 'ServerBusy'),
    lost: (call) => (stragglers.push(call), call.drop()),
    error: (call) => (stragglers.push(call), call.refuse(500, 'OperationTimedOut')),
    unanswered: (call) => call.deliver().then(() => (stragglers.push(call), call.drop())),
    hang: async (call) => stragglers.push(call),
  };
  proxy.fault = (call) => {
    const { kind, ms } = plan[proxy.calls.length % plan.length];
    if (ms % 4 === 0 && stragglers.length > 0) replay(stragglers[ms % stragglers.length]);
    seen.add(kind);
    return behaviours[kind](call, ms);
  };
  return { seen, replayAll: () => (stragglers.forEach(replay), Promise.all(replays)) };
}

test.for(SEEDS)(
  'every read equals the model, through delays, drops and replays (seed %i)',
  async (seed, { makeDisk, serve, proxy }) => {
    const disk = await makeDisk({ sizeBytes: SIZE });
    const { client, calls } = await serve(disk);
    calls.access.timeoutMs = TIMEOUT_MS;
    const { seen, replayAll } = misbehave(proxy, fc.sample(faults, { seed, numRuns: 997 }));
    const model = Buffer.alloc(SIZE);
    let inFlight = [];
    const send = (check, ...request) => inFlight.push(client.send(...request).then(check));
    const succeeded = ({ error }) => expect(error).toBe(0);

    for (const [index, { kind, range, together }] of fc.sample(steps, { seed, numRuns: STEPS }).entries()) {
      const [offset, length] = [range[0] * 512, (range[1] + 1) * 512];
      const part = model.subarray(offset, offset + length);
      if (kind === 'read') {
        const expected = Buffer.from(part);
        send(
          ({ data }) => expect(data?.equals(expected), `the read of step ${index}`).toBe(true),
          READ,
          offset,
          length,
        );
      } else if (kind === 'flush') {
        send(succeeded, FLUSH);
        await Promise.all(inFlight);
        expect((await disk.bytes(0, 65_536)).equals(model.subarray(0, 65_536)), `the flush of step ${index}`).toBe(
          true,
        );
      } else if (kind === 'trim' || kind === 'zeros') {
        part.fill(0);
        send(succeeded, kind === 'trim' ? TRIM : WRITE_ZEROES, offset, length);
      } else {
        part.fill(`step ${index};`);
        send(succeeded, WRITE, offset, part, kind === 'forced' ? FUA : 0);
      }
      if (together === 0) inFlight = await Promise.all(inFlight).then(() => []);
    }
    send(succeeded, FLUSH);
    await Promise.all(inFlight);

    const replays = await replayAll();
    expect((await disk.bytes(0, SIZE)).equals(model)).toBe(true);
    expect([...seen]).toEqual(expect.arrayContaining(['delay', 'lost', 'unanswered', 'busy']));
    expect(replays).toContainEqual({ kind: 'write', status: 412 });
  },
);
