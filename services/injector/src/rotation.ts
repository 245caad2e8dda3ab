// When to rotate the certificate. The next certificate is trusted before any replica serves it, and the previous one
// stays trusted until no replica serves it.
import { createPrivateKey, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';

export interface KeyPair {
  cert: string;
  key: string;
}

export interface Keyring {
  serving: KeyPair | undefined;
  next: KeyPair | undefined;
  /** In milliseconds since 1970. */
  changedAt: number;
}

export interface Schedule {
  certHost: string;
  certLifetime: number;
  webhookSyncInterval: number;
}

/** Sync intervals until every API server trusts a new bundle, and until every replica serves a new certificate. */
const TRUSTED_AFTER = 2;
const SERVED_AFTER = 6;
/** Renew early, so that injectors which are down for days come back with a certificate that still works. */
const RENEW_WITH_SHARE_LEFT = 2 / 3;

export function expiryOf({ cert }: KeyPair): number {
  return Date.parse(new X509Certificate(cert).validTo);
}

function isUsable(pair: KeyPair | undefined, host: string, now: number): pair is KeyPair {
  try {
    if (!pair) return false;
    const certificate = new X509Certificate(pair.cert);
    const named = isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host);
    return named !== undefined && expiryOf(pair) > now && certificate.checkPrivateKey(createPrivateKey(pair.key));
  } catch {
    return false;
  }
}

export type Move = 'issue' | 'prepare' | 'promote' | undefined;

/** `bundles` are what the webhook configurations trust now. */
export function nextMove(
  { serving, next, changedAt }: Keyring,
  bundles: string[],
  schedule: Schedule,
  now: number,
): Move {
  const prepared = isUsable(next, schedule.certHost, now);
  if (!isUsable(serving, schedule.certHost, now)) return prepared ? 'promote' : 'issue';
  if (prepared) {
    const trusted = bundles.every((bundle) => bundle.includes(next.cert));
    return trusted && now - changedAt >= TRUSTED_AFTER * schedule.webhookSyncInterval ? 'promote' : undefined;
  }
  return expiryOf(serving) - now < schedule.certLifetime * RENEW_WITH_SHARE_LEFT ? 'prepare' : undefined;
}

const MAX_TRUSTED = 4;

export function bundleFor(
  { serving, next, changedAt }: Keyring,
  present: string,
  schedule: Schedule,
  now: number,
): string {
  const settled = now - changedAt >= SERVED_AFTER * schedule.webhookSyncInterval;
  const earlier = settled ? [] : (present.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----\n/g) ?? []);
  return [...new Set([serving?.cert ?? [], next?.cert ?? [], earlier].flat())].slice(0, MAX_TRUSTED).join('');
}
