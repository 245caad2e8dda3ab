import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { createServer, type Server } from 'node:https';
import { text } from 'node:stream/consumers';
import { messageOf } from '@podtender/async';
import { Authority } from '../pki.ts';
import { freePort } from '../ports.ts';
import type { WorkDir } from '../work-dir.ts';
import type { Azurite } from './azurite.ts';
import { SignIn, type Answer } from './sign-in.ts';
import { refusal, StorageAccounts, type AccountOptions } from './storage-accounts.ts';

export interface ManagerCall {
  kind: 'list' | 'get' | 'put' | 'operation' | 'keys';
  account: string;
  at: number;
  status?: number;
}

/** Lets a test replace a response. `pass` returns the response that the server would give. */
export type Interceptor = (call: ManagerCall, pass: () => Promise<Answer>) => Promise<Answer> | Answer;

const PATH =
  /^\/subscriptions\/([^/]+)\/resourceGroups\/([^/]+)\/providers\/Microsoft\.Storage\/storageAccounts(?:\/([^/]+))?(\/\w+)?$/;
const KINDS = new Map<string, ManagerCall['kind']>([
  ['GET', 'list'],
  ['GET account', 'get'],
  ['PUT account', 'put'],
  ['GET account /operation', 'operation'],
  ['POST account /listKeys', 'keys'],
]);

const LIMITS = [
  { kinds: ['get', 'operation', 'keys'], calls: 800, perMs: 300_000 },
  { kinds: ['list'], calls: 100, perMs: 300_000 },
  { kinds: ['put'], calls: 10, perMs: 1000 },
  { kinds: ['put'], calls: 1200, perMs: 3_600_000 },
];
const MAX_CALLS_KEPT = 10_000;

/** A stand-in for Azure Resource Manager and its sign-in, which have no emulator. The real SDKs talk to it on loopback. */
export class FakeResourceManager {
  readonly subscriptionId: string = randomUUID();
  readonly resourceGroup = 'sandbox';
  readonly location = 'westeurope';
  readonly signIn: SignIn = new SignIn();
  readonly options: AccountOptions = { creationMs: 500, retryAfterSeconds: 1, pageSize: 100, isTaken: () => false };
  readonly accounts: StorageAccounts;
  readonly calls: ManagerCall[] = [];
  intercept: Interceptor = (_, pass) => pass();

  private constructor(
    azurite: Azurite,
    private readonly server: Server,
    readonly url: string,
    readonly caFile: string,
  ) {
    this.accounts = new StorageAccounts(azurite, this.options);
    server.on('request', (request: IncomingMessage, response) => {
      void this.#answer(request)
        .catch((error: unknown) => refusal(500, 'InternalError', messageOf(error)))
        .then(({ status, body, headers }) =>
          response.writeHead(status, { ...headers, 'content-type': 'application/json' }).end(JSON.stringify(body)),
        );
    });
  }

  static async start(workDir: WorkDir, azurite: Azurite): Promise<FakeResourceManager> {
    const authority = await Authority.create();
    const { key, certificate } = await authority.issue('CN=Resource Manager', ['127.0.0.1']);
    const port = await freePort();
    const server = createServer({ key, cert: certificate }).listen(port, '127.0.0.1').unref();
    await once(server, 'listening');
    return new FakeResourceManager(
      azurite,
      server,
      `https://127.0.0.1:${port}`,
      workDir.write(`resource-manager-${port}.crt`, authority.certificate),
    );
  }

  /** The environment variables that point the disk-provisioner at this fake. */
  get environment(): Record<string, string> {
    return {
      PODTENDER_AZURE_CREDENTIAL: 'client-secret',
      PODTENDER_AZURE_TENANT_ID: this.signIn.tenantId,
      PODTENDER_AZURE_CLIENT_ID: this.signIn.clientId,
      PODTENDER_AZURE_CLIENT_SECRET: this.signIn.secret,
      PODTENDER_AZURE_SUBSCRIPTION_ID: this.subscriptionId,
      PODTENDER_AZURE_RESOURCE_GROUP: this.resourceGroup,
      PODTENDER_AZURE_LOCATION: this.location,
      PODTENDER_AZURE_AUTHORITY_HOST: this.url,
      PODTENDER_AZURE_RESOURCE_MANAGER_URL: this.url,
      PODTENDER_AZURE_CA_FILE: this.caFile,
    };
  }

  close(): void {
    this.server.close().closeAllConnections();
  }

  async #answer(request: IncomingMessage): Promise<Answer> {
    const url = new URL(request.url ?? '', this.url);
    const body = await text(request);
    const signedIn = this.signIn.answer(url, body);
    if (signedIn) return signedIn;
    const [, subscription, group, account = '', action] = PATH.exec(url.pathname) ?? [];
    const kind = KINDS.get([request.method, account && 'account', action].filter(Boolean).join(' '));
    if (!this.signIn.accepts(request.headers.authorization, this.url))
      return refusal(403, 'AuthenticationFailed', 'Authentication failed.');
    if (!kind || !url.searchParams.has('api-version'))
      return refusal(400, 'BadRequest', 'The sandbox does not know this call.');
    if (subscription !== this.subscriptionId)
      return refusal(404, 'SubscriptionNotFound', 'The subscription could not be found.');
    if (group !== this.resourceGroup)
      return refusal(404, 'ResourceGroupNotFound', 'The resource group could not be found.');
    const call: ManagerCall = { kind, account, at: Date.now() };
    const throttled = this.#throttle(call);
    if (this.calls.push(call) > MAX_CALLS_KEPT) this.calls.shift();
    const answer = throttled ?? (await this.intercept(call, async () => this.#perform(call, url, body)));
    call.status = answer.status;
    return answer;
  }

  #throttle({ kind, at }: ManagerCall): Answer | undefined {
    const waitsMs = LIMITS.filter(({ kinds }) => kinds.includes(kind)).map(
      ({ kinds, calls, perMs }) =>
        (this.calls.filter((call) => kinds.includes(call.kind)).at(-calls)?.at ?? 0) + perMs - at,
    );
    const seconds = Math.ceil(Math.max(...waitsMs) / 1000);
    return seconds > 0 ? refusal(429, 'TooManyRequests', 'The request is being throttled.', seconds) : undefined;
  }

  #perform({ kind, account }: ManagerCall, url: URL, body: string): Promise<Answer> | Answer {
    switch (kind) {
      case 'list':
        return this.accounts.list(url);
      case 'get':
        return this.accounts.get(account);
      case 'put':
        return this.accounts.put(account, url, body);
      case 'operation':
        return this.accounts.operation(account, url);
      case 'keys':
        return this.accounts.keys(account);
    }
  }
}
