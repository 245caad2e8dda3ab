// As much of Microsoft Entra ID as the SDK's credentials need. Its tokens are not signed, and Azurite does not check.
import { randomBytes, randomUUID } from 'node:crypto';

export interface Answer {
  status: number;
  body?: unknown;
  headers?: Record<string, string>;
}

const TOKEN_SECONDS = 3600;

export class SignIn {
  readonly tenantId: string = randomUUID();
  readonly clientId: string = randomUUID();
  /** The client's secret, and what a workload's token file must hold. */
  readonly secret: string = randomBytes(24).toString('base64url');
  issuer = 'https://sts.windows.net';
  /** The audience of each token that was given out. */
  readonly #audiences = new Map<string, string>();

  /** Handles a sign-in request. Undefined for any other path. */
  answer(url: URL, body: string): Answer | undefined {
    const base = `${url.origin}/${this.tenantId}`;
    if (url.href.startsWith(`${base}/oauth2/v2.0/token`)) return this.#token(new URLSearchParams(body));
    if (!url.href.startsWith(`${base}/v2.0/.well-known/openid-configuration`)) return undefined;
    const endpoints = {
      issuer: `${base}/v2.0`,
      authorization_endpoint: `${base}/oauth2/v2.0/authorize`,
      token_endpoint: `${base}/oauth2/v2.0/token`,
      jwks_uri: `${base}/discovery/v2.0/keys`,
    };
    return { status: 200, body: endpoints };
  }

  accepts(authorization: string | undefined, audience: string): boolean {
    return this.#audiences.get(authorization?.replace('Bearer ', '') ?? '') === audience;
  }

  #token(form: URLSearchParams): Answer {
    const proof = form.get('client_secret') ?? form.get('client_assertion');
    if (form.get('client_id') !== this.clientId || proof !== this.secret) {
      return {
        status: 401,
        body: { error: 'invalid_client', error_description: 'AADSTS7000215: Invalid client secret provided.' },
      };
    }
    const now = Math.floor(Date.now() / 1000);
    const aud = form.get('scope')?.replace(/\/\.default.*/, '') ?? '';
    const iss = `${this.issuer}/${this.tenantId}/`;
    const claims = {
      aud,
      iss,
      iat: now,
      nbf: now - 60,
      exp: now + TOKEN_SECONDS,
      oid: this.clientId,
      tid: this.tenantId,
    };
    const parts = [{ alg: 'none', typ: 'JWT' }, claims].map((part) =>
      Buffer.from(JSON.stringify(part)).toString('base64url'),
    );
    const token = [...parts, randomBytes(16).toString('base64url')].join('.');
    this.#audiences.set(token, aud);
    return { status: 200, body: { token_type: 'Bearer', expires_in: TOKEN_SECONDS, access_token: token } };
  }
}
