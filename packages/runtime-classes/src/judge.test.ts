import { expect, test } from 'vitest';
import { troubleOf } from './judge.ts';

const pod = { name: 'p', runtimeClass: 'sandbox', createdAt: '2030-01-01T00:00:05Z' };
const made = (second, uid, handler) => ({
  handler,
  metadata: { uid, creationTimestamp: `2030-01-01T00:00:0${second}Z` },
});
const origin = { uid: 'old', handler: 'kata' };

test.for([
  ['its class is as it was', { runtimeClass: made(1, 'old', 'kata'), origin }, undefined],
  ['its class is from the same second', { runtimeClass: made(5, 'old', 'kata') }, undefined],
  ['its node lacks the handler', { runtimeClass: made(1, 'old', 'kata'), node: { handlers: ['runc'] } }, 'unsupported'],
  ['its node lists no handlers', { runtimeClass: made(1, 'old', 'kata'), node: { handlers: [] } }, undefined],
  ['its class is gone', { origin }, 'deleted'],
  ['its class came back the same', { runtimeClass: made(9, 'new', 'kata'), origin }, undefined],
  ['its class came back with another handler', { runtimeClass: made(9, 'new', 'runsc'), origin }, 'replaced'],
  ['that happened within its own second', { runtimeClass: made(5, 'new', 'runsc'), origin }, 'replaced'],
  ['the earlier class was never seen', { runtimeClass: made(9, 'new', 'runsc') }, 'replaced'],
])('a pod when %s', ([, situation, what]) => expect(troubleOf({ pod, ...situation })?.what).toBe(what));
