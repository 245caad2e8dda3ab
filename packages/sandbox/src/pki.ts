import { KeyObject, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import * as x509 from '@peculiar/x509';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const DAY_MS = 86_400_000;

export interface KeyAndCertificate {
  key: string;
  certificate: string;
}

function newKeys(): Promise<webcrypto.CryptoKeyPair> {
  return webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
}

function validity(): { notBefore: Date; notAfter: Date } {
  return { notBefore: new Date(Date.now() - DAY_MS), notAfter: new Date(Date.now() + 365 * DAY_MS) };
}

/** A throwaway certificate authority. Its key stays in memory. */
export class Authority {
  private constructor(
    private readonly keys: webcrypto.CryptoKeyPair,
    private readonly own: x509.X509Certificate,
  ) {}

  /** Creates a root authority, or an intermediate one if `parent` is given. */
  static async create(parent?: Authority): Promise<Authority> {
    const keys = await newKeys();
    const extensions = [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
    ];
    const subject = `CN=podtender sandbox${parent ? ' intermediate' : ''}`;
    const signer = { issuer: parent?.own.subject ?? subject, signingKey: (parent?.keys ?? keys).privateKey };
    const options = { subject, publicKey: keys.publicKey, signingAlgorithm: ALGORITHM, extensions, ...validity() };
    return new Authority(keys, await x509.X509CertificateGenerator.create({ ...options, ...signer }));
  }

  get certificate(): string {
    return this.own.toString('pem');
  }

  /** A server's certificate when it has hosts, and otherwise a client's. */
  async issue(subject: string, hosts: string[] = []): Promise<KeyAndCertificate> {
    const keys = await newKeys();
    const { serverAuth, clientAuth } = x509.ExtendedKeyUsage;
    const names = hosts.map((value) => ({ type: isIP(value) ? 'ip' : 'dns', value }) as const);
    const certificate = await x509.X509CertificateGenerator.create({
      subject,
      issuer: this.own.subject,
      publicKey: keys.publicKey,
      signingKey: this.keys.privateKey,
      signingAlgorithm: ALGORITHM,
      extensions: [
        new x509.ExtendedKeyUsageExtension([hosts.length > 0 ? serverAuth : clientAuth]),
        ...(hosts.length > 0 ? [new x509.SubjectAlternativeNameExtension(names)] : []),
      ],
      ...validity(),
    });
    const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }).toString();
    return { key, certificate: certificate.toString('pem') };
  }
}
