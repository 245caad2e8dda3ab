import { readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { expect } from 'vitest';
import { eventually } from '../../support/test-env.ts';
import { test } from './support/fixtures.ts';
import { EIO, FLUSH, FUA, WRITE } from './support/nbd-client.ts';

const page = (text) => Buffer.alloc(512, text);

/** Keeps every write from Azure, and gives them. */
function holdWrites(proxy, held = []) {
  proxy.fault = (call) => (call.kind === 'write' ? Promise.resolve(held.push(call)) : undefined);
  return held;
}

function crash(served, proxy) {
  served.crash();
  proxy.fault = () => undefined;
}

test("answered writes are replayed in their order under the same lease, and the dead server's late ones are shut out", async ({
  disk,
  serve,
  proxy,
}) => {
  const first = await serve(disk);
  const held = holdWrites(proxy);
  for (const [offset, text] of [
    [0, 'a'],
    [4096, 'b'],
    [0, 'c'],
  ])
    expect(await first.client.errorOf(WRITE, offset, page(text))).toBe(0);
  await eventually('them to be on their way', () => held.length === 2);
  crash(first, proxy);
  const { client } = await serve(disk, { after: first });
  expect(await client.read(0, 512)).toEqual(page('c'));
  expect(await client.errorOf(FLUSH)).toBe(0);
  for (const late of held) expect((await late.deliver()).status).toBe(412);
  expect([await disk.bytes(0, 512), await disk.bytes(4096, 512)]).toEqual([page('c'), page('b')]);
  expect(proxy.of('acquire')).toHaveLength(1);
});

test('a write that has landed is never replayed over a later one', async ({ disk, serve, proxy }) => {
  const first = await serve(disk);
  await first.client.send(WRITE, 0, page('old'));
  await first.client.send(WRITE, 0, page('new'), FUA);
  crash(first, proxy);
  const { client } = await serve(disk, { after: first });
  await client.send(FLUSH);
  expect([await disk.bytes(0, 512), proxy.of('write').length]).toEqual([page('new'), 2]);
});

test('a torn tail was never answered, and is skipped', async ({ disk, serve, proxy }) => {
  const first = await serve(disk);
  holdWrites(proxy);
  await first.client.send(WRITE, 0, page('whole'));
  crash(first, proxy);
  writeFileSync(first.journalFile, Buffer.concat([readFileSync(first.journalFile), page('torn').subarray(300)]));
  const { client } = await serve(disk, { after: first });
  expect([await client.errorOf(FLUSH), await disk.pages(), await disk.bytes(0, 512)]).toEqual([
    0,
    [[0, 512]],
    page('whole'),
  ]);
});

test('a journal that has lost an answered write fails the volume', async ({ disk, serve, proxy }) => {
  const first = await serve(disk);
  holdWrites(proxy);
  await first.client.send(WRITE, 0, page('lost'));
  crash(first, proxy);
  truncateSync(first.journalFile, statSync(first.journalFile).size - 1);
  const { client, fence } = await serve(disk, { after: first });
  expect([await client.errorOf(WRITE, 512, page('next')), fence.failed]).toEqual([
    EIO,
    expect.stringContaining('damaged'),
  ]);
});

test.skipIf(process.platform !== 'linux')(
  "while the node's disk is full, a write is answered only once Azure has it",
  async ({ disk, serve, proxy }) => {
    const { client } = await serve(disk, { journalFile: '/dev/full' });
    const held = holdWrites(proxy);
    let answer;
    const writing = client.errorOf(WRITE, 0, page('through')).then((error) => (answer = error));
    await eventually('it to be on its way', () => held[0]);
    expect(answer).toBeUndefined();
    await held[0].pass();
    expect([await writing, await disk.bytes(0, 512)]).toEqual([0, page('through')]);
  },
);
