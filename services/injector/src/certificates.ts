import { readFile } from 'node:fs/promises';
import { pathOf, SECRETS, unless, type Kube } from '@podtender/kube';
import * as z from 'zod';
import type { Settings } from './config.ts';
import { bundleFor, nextMove, type KeyPair, type Keyring } from './rotation.ts';

export interface Credential {
  serving: KeyPair;
  /** The caBundle that the API server must trust. Undefined when the certificate comes from files. */
  bundle: string | undefined;
}

/** Gives the certificate to serve now. `bundles` are what the webhook configurations trust. */
export type CertificateSource = (bundles: string[]) => Promise<Credential>;

const secretSchema = z.looseObject({ data: z.record(z.string(), z.string()).optional() });

function keyringOf({ data = {} }: z.infer<typeof secretSchema>): Keyring {
  const text = (key: string): string => atob(data[key] ?? '');
  const pair = (name: string): KeyPair | undefined =>
    data[`${name}.crt`] ? { cert: text(`${name}.crt`), key: text(`${name}.key`) } : undefined;
  return { serving: pair('tls'), next: pair('next'), changedAt: Date.parse(text('changed-at')) || 0 };
}

function dataOf({ serving, next, changedAt }: Keyring): Record<string, string> {
  const pair = (name: string, keys: KeyPair | undefined): object =>
    keys ? { [`${name}.crt`]: btoa(keys.cert), [`${name}.key`]: btoa(keys.key) } : {};
  return { ...pair('tls', serving), ...pair('next', next), 'changed-at': btoa(new Date(changedAt).toISOString()) };
}

/** The keyring after the next rotation step; undefined when no step is due. */
async function moved(keyring: Keyring, bundles: string[], settings: Settings): Promise<Keyring | undefined> {
  const changedAt = Date.now();
  const move = nextMove(keyring, bundles, settings, changedAt);
  if (move === undefined) return undefined;
  if (move === 'promote') return { serving: keyring.next, next: undefined, changedAt };
  // Imported lazily, since most replicas never issue a certificate.
  const fresh = await (await import('./issue.ts')).issue(settings.certHost, settings.certLifetime);
  return move === 'issue' ? { serving: fresh, next: undefined, changedAt } : { ...keyring, next: fresh, changedAt };
}

function credentialOf(keyring: Keyring, bundles: string[], settings: Settings): Credential {
  if (!keyring.serving) throw new Error('there is no certificate');
  return { serving: keyring.serving, bundle: bundleFor(keyring, bundles[0] ?? '', settings, Date.now()) };
}

/** Replicas race to write the Secret, and all serve what the winner wrote. */
function fromSecret(kube: Kube, name: string, settings: Settings): CertificateSource {
  const path = pathOf(SECRETS, settings.ownNamespace, name);
  return async (bundles) => {
    let secret = await kube.get(path, secretSchema);
    if (!secret) throw new Error(`there is no Secret ${settings.ownNamespace}/${name}; create an empty one`);
    const wanted = await moved(keyringOf(secret), bundles, settings);
    if (wanted) {
      const write = kube.read({ method: 'PUT', path, body: { ...secret, data: dataOf(wanted) } }, secretSchema);
      secret = (await unless(write, 409)) ?? (await kube.read({ path }, secretSchema));
    }
    return credentialOf(keyringOf(secret), bundles, settings);
  };
}

/** Keeps the certificate in memory, when neither a Secret nor certificate files are configured. */
function inMemory(settings: Settings): CertificateSource {
  let keyring: Keyring = { serving: undefined, next: undefined, changedAt: 0 };
  return async (bundles) => {
    keyring = (await moved(keyring, bundles, settings)) ?? keyring;
    return credentialOf(keyring, bundles, settings);
  };
}

/** A file is empty while it is being rewritten. Node.js would take that for no certificate, and fail every handshake. */
async function readPem(file: string): Promise<string> {
  const text = await readFile(file, 'utf8');
  if (text === '') throw new Error(`${file} is empty; it must hold the webhook's certificate or key`);
  return text;
}

export function certificateSource(kube: Kube, settings: Settings): CertificateSource {
  const { tlsCertFile, tlsKeyFile, certSecret } = settings;
  if (!tlsCertFile || !tlsKeyFile) return certSecret ? fromSecret(kube, certSecret, settings) : inMemory(settings);
  return async () => {
    const [cert, key] = await Promise.all([readPem(tlsCertFile), readPem(tlsKeyFile)]);
    return { serving: { cert, key }, bundle: undefined };
  };
}
