import { KeyObject, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import * as x509 from '@peculiar/x509';
import type { KeyPair } from './rotation.ts';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
/** The API server's clock may be behind. */
const CLOCK_SKEW_MS = 3_600_000;

/** Issues a self-signed certificate, so that there is no CA key to protect. */
export async function issue(host: string, lifetimeMs: number): Promise<KeyPair> {
  const keys = await webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    // The name must be unique: clients look up an issuer by name, and several certificates are trusted at once.
    name: `CN=podtender injector ${webcrypto.randomUUID()}`,
    keys,
    signingAlgorithm: ALGORITHM,
    notBefore: new Date(Date.now() - CLOCK_SKEW_MS),
    notAfter: new Date(Date.now() + lifetimeMs),
    extensions: [
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      new x509.SubjectAlternativeNameExtension([{ type: isIP(host) ? 'ip' : 'dns', value: host }]),
    ],
  });
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }).toString();
  return { key, cert: `${certificate.toString('pem').trim()}\n` };
}
