import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { oneAtATime } from './in-turn.ts';

test('each work waits for the one before, and a failure reaches only its own caller', async () => {
  const [inTurn, steps] = [oneAtATime(), []];
  const work = (name) => async () => {
    steps.push(`begin ${name}`);
    await nextTurn();
    steps.push(`end ${name}`);
    if (name === 'a') throw new Error('a failed');
    return name;
  };
  expect(await Promise.allSettled([inTurn(work('a')), inTurn(work('b'))])).toEqual([
    { status: 'rejected', reason: new Error('a failed') },
    { status: 'fulfilled', value: 'b' },
  ]);
  expect(steps).toEqual(['begin a', 'end a', 'begin b', 'end b']);
});
