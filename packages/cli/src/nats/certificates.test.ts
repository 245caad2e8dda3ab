import { X509Certificate } from 'node:crypto';
import { expect, test } from 'vitest';
import { renewed } from './certificates.ts';

const DAY = 86_400_000;
const wanted = (days, hosts = ['nats.a.svc', '*.nats-peers', '127.0.0.1']) => ({
  hosts,
  lifetimeMs: 360 * DAY,
  now: Date.UTC(2030, 0) + days * DAY,
});
const isSignedBy = (files, trusted) => {
  const [server, authority] = [new X509Certificate(files['tls.crt']), new X509Certificate(trusted['ca.crt'])];
  return server.checkIssued(authority) && server.verify(authority.publicKey);
};
const changed = (before, after) => Object.keys(after).filter((key) => before[key] !== after[key]);

test('a certificate is kept for a third of its life, and then renewed under the same authority', async () => {
  const first = await renewed({}, wanted(0));
  expect(await renewed(first, wanted(119))).toEqual(first);
  const second = await renewed(first, wanted(121));
  expect([changed(first, second), isSignedBy(second, first)]).toEqual([['tls.crt', 'tls.key'], true]);
});

test('a client that holds the earlier certificate of a renewed authority still trusts the server', async () => {
  const first = await renewed({}, wanted(0));
  const later = await renewed(first, wanted(7 * 365));
  expect([changed(first, later), isSignedBy(later, first)]).toEqual([['ca.crt', 'tls.crt', 'tls.key'], true]);
});

test('a new name or a damaged key gets a new certificate', async () => {
  const first = await renewed({}, wanted(0));
  const named = await renewed(first, wanted(0, ['other']));
  expect(new X509Certificate(named['tls.crt']).checkHost('other')).toBe('other');
  const repaired = await renewed({ ...first, 'ca.key': 'damaged' }, wanted(0));
  expect([isSignedBy(repaired, repaired), isSignedBy(repaired, first)]).toEqual([true, false]);
});
