import { createServer } from 'node:net';
import { freePort } from '@podtender/sandbox';
import { expect } from 'vitest';
import { test } from '../../support/fixtures.ts';
import { Migrations } from '../../support/migrations.ts';
import { eventually } from '../../support/test-env.ts';
import { killAfterEachWrite, killAfterEachWriteOfPostStep } from './runner-kills.ts';

test(
  'a runner that is killed after each of its writes runs every migration once, with the bus wiped each time',
  { timeout: 400_000 },
  ({ testEnv }) => killAfterEachWrite(testEnv, { wiped: true }),
);

test(
  'a runner that is killed after each of its writes runs the post step once and keeps its fence, with the bus wiped each time',
  { timeout: 400_000 },
  ({ testEnv }) => killAfterEachWriteOfPostStep(testEnv),
);

test('a waiter gives up on a request that hangs, and asks again', async ({ testEnv }) => {
  const sockets = [];
  const port = await freePort();
  const server = createServer((socket) => sockets.push(socket.on('error', () => {}))).listen(port, '127.0.0.1');
  const waiter = new Migrations(testEnv).startWaiter(
    ['wait-for-migration', 'web:v2', 'shop', 'db'],
    `127.0.0.1:${port}`,
  );
  await eventually('a second request', () => sockets.length > 1);
  expect(waiter.running).toBe(true);
  server.close();
});

test(
  'a runner that is killed after each of its writes runs every migration once',
  { timeout: 400_000 },
  ({ testEnv }) => killAfterEachWrite(testEnv, { wiped: false }),
);
