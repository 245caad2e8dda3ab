// The bundled NATS's certificate, and the authority that signs it.
import { createPrivateKey, createPublicKey, KeyObject, webcrypto, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import * as x509 from '@peculiar/x509';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const AUTHORITY = 'CN=podtender NATS authority';
const AUTHORITY_LIFETIME_MS = 20 * 365 * 86_400_000;
/** A node's clock may be behind. */
const CLOCK_SKEW_MS = 3_600_000;
/** Renew early, so that renewals can fail for months before the certificate expires. */
const RENEW_WITH_SHARE_LEFT = 2 / 3;

export interface Wanted {
  hosts: string[];
  lifetimeMs: number;
  now: number;
}

/** PEM text under the keys `ca.crt`, `ca.key`, `tls.crt` and `tls.key`. */
export type PemFiles = Record<string, string>;

interface Pair {
  cert: X509Certificate;
  key: KeyObject;
}

/** Undefined if the certificate or its key is missing or damaged. */
function pairIn(files: PemFiles, name: string): Pair | undefined {
  try {
    const cert = new X509Certificate(files[`${name}.crt`] ?? '');
    const key = createPrivateKey(files[`${name}.key`] ?? '');
    return cert.checkPrivateKey(key) ? { cert, key } : undefined;
  } catch {
    return undefined;
  }
}

function filesOf(name: string, { cert, key }: Pair): PemFiles {
  return { [`${name}.crt`]: cert.toString(), [`${name}.key`]: key.export({ type: 'pkcs8', format: 'pem' }).toString() };
}

function isDue({ cert }: Pair, lifetimeMs: number, now: number): boolean {
  return Date.parse(cert.validTo) - now < lifetimeMs * RENEW_WITH_SHARE_LEFT;
}

async function newKey(): Promise<KeyObject> {
  return KeyObject.from((await webcrypto.subtle.generateKey(ALGORITHM, true, ['sign'])).privateKey);
}

async function sign(
  { key, signer }: { key: KeyObject; signer: KeyObject },
  fields: { subject: string; extensions: x509.Extension[] },
  { lifetimeMs, now }: Omit<Wanted, 'hosts'>,
): Promise<Pair> {
  const secret = signer.export({ type: 'pkcs8', format: 'der' });
  const certificate = await x509.X509CertificateGenerator.create({
    ...fields,
    issuer: AUTHORITY,
    publicKey: createPublicKey(key).export({ type: 'spki', format: 'der' }),
    signingKey: await webcrypto.subtle.importKey('pkcs8', secret, ALGORITHM, false, ['sign']),
    signingAlgorithm: ALGORITHM,
    notBefore: new Date(now - CLOCK_SKEW_MS),
    notAfter: new Date(now + lifetimeMs),
  });
  return { key, cert: new X509Certificate(certificate.toString('pem')) };
}

/** A renewed authority keeps its name and key, so clients that hold the earlier certificate go on trusting the server. */
async function authorityFrom(present: Pair | undefined, now: number): Promise<Pair> {
  if (present && !isDue(present, AUTHORITY_LIFETIME_MS, now)) return present;
  const key = present?.key ?? (await newKey());
  const extensions = [
    new x509.BasicConstraintsExtension(true, 0, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
    await x509.SubjectKeyIdentifierExtension.create(createPublicKey(key).export({ type: 'spki', format: 'der' })),
  ];
  return sign({ key, signer: key }, { subject: AUTHORITY, extensions }, { lifetimeMs: AUTHORITY_LIFETIME_MS, now });
}

function serves(pair: Pair, authority: Pair, { hosts, lifetimeMs, now }: Wanted): boolean {
  const names = pair.cert.subjectAltName?.split(', ').map((each) => each.replace(/^(DNS|IP Address):/, '')) ?? [];
  const hasNames = hosts.every((host) => names.includes(host));
  return hasNames && pair.cert.verify(authority.cert.publicKey) && !isDue(pair, lifetimeMs, now);
}

async function serverFrom(present: Pair | undefined, authority: Pair, wanted: Wanted): Promise<Pair> {
  if (present && serves(present, authority, wanted)) return present;
  const names = wanted.hosts.map((value) => ({ type: isIP(value) ? 'ip' : 'dns', value }) as const);
  const extensions = [
    // On a NATS cluster route, each server is also the other's client.
    new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth, x509.ExtendedKeyUsage.clientAuth]),
    new x509.SubjectAlternativeNameExtension(names),
    await x509.AuthorityKeyIdentifierExtension.create(authority.cert.publicKey.export({ type: 'spki', format: 'der' })),
  ];
  return sign({ key: await newKey(), signer: authority.key }, { subject: 'CN=podtender NATS', extensions }, wanted);
}

/** Returns the files, reissuing whatever is missing, damaged or due for renewal. */
export async function renewed(files: PemFiles, wanted: Wanted): Promise<PemFiles> {
  const authority = await authorityFrom(pairIn(files, 'ca'), wanted.now);
  const server = await serverFrom(pairIn(files, 'tls'), authority, wanted);
  return { ...filesOf('ca', authority), ...filesOf('tls', server) };
}
