import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, realpathSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname } from 'node:path';
import { withTimeout } from '@podtender/async';
import { freePort } from '../ports.ts';
import type { Process } from '../processes.ts';
import type { WorkDir } from '../work-dir.ts';

/** Starts Azurite so that accounts can be added at once over IPC. By itself it rereads them only once a minute. */
const LAUNCHER = `const from = process.env.AZURITE_FOLDER;
const store = require(from + '/dist/src/common/AccountDataStore.js').default.prototype;
const { init } = store;
store.init = function () {
  process.on('message', (accounts) => {
    process.env.AZURITE_ACCOUNTS = accounts;
    this.refresh();
    process.send('read');
  });
  return init.call(this);
};
require(from + '/dist/src/blob/main.js');`;

export interface AzuriteOptions {
  /** Paths of PEM files. With them it serves HTTPS, and takes tokens as well as keys. */
  tls?: { cert: string; key: string };
}

/** The folder of the npm package: beside podtender's own, or wherever `azurite-blob` on PATH leads. */
export function findAzurite({ programs }: WorkDir): string | undefined {
  for (const start of [import.meta.url, programs.find('azurite-blob')]) {
    try {
      const file = start?.startsWith('/') ? realpathSync(start) : start;
      if (file) return dirname(createRequire(file).resolve('azurite/package.json'));
    } catch {
      // Not installed at this location; try the next.
    }
  }
  return undefined;
}

function newKey(): string {
  return randomBytes(64).toString('base64');
}

/** Microsoft's emulator of the Blob service, on loopback. It starts with one account. */
export class Azurite {
  readonly account = 'sandbox';
  readonly #keys = new Map<string, [string, string]>([[this.account, [newKey(), newKey()]]]);
  #told: Promise<unknown> = Promise.resolve();
  readonly process: Process;

  private constructor(
    workDir: WorkDir,
    folder: string,
    readonly port: number,
    private readonly options: AzuriteOptions,
  ) {
    const { tls } = options;
    const name = `azurite-${port}`;
    mkdirSync(workDir.data(name));
    const command = [
      process.execPath,
      workDir.write(`${name}.cjs`, LAUNCHER),
      ...['--blobHost', '127.0.0.1', '--blobPort', String(port), '--location', workDir.data(name)],
      ...['--silent', '--disableTelemetry', '--skipApiVersionCheck', '--disableProductStyleUrl'],
      ...(tls ? ['--oauth', 'basic', '--cert', tls.cert, '--key', tls.key] : []),
    ] as const;
    const env = { AZURITE_FOLDER: folder, AZURITE_ACCOUNTS: this.#accounts };
    this.process = workDir.processes.start(name, command, { env, ipc: true });
  }

  static async start(workDir: WorkDir, options: AzuriteOptions = {}): Promise<Azurite> {
    const folder = findAzurite(workDir);
    if (!folder) throw new Error('Azurite is not installed; run `npm install --global azurite@3.35`');
    const azurite = new Azurite(workDir, folder, await freePort(), options);
    await azurite.process.untilReady('Azurite to listen', () => azurite.process.log().includes('successfully listens'));
    return azurite;
  }

  /** The first key of the first account. */
  get key(): string {
    return this.keysOf(this.account)[0];
  }

  keysOf(account: string): [string, string] {
    const keys = this.#keys.get(account);
    if (keys) return keys;
    throw new Error(`Azurite has no account ${account}`);
  }

  /** Another host or port gives the address as seen from a pod, or through a proxy. */
  endpoint({ account = this.account, host = '127.0.0.1', port = this.port } = {}): string {
    return `${this.options.tls ? 'https' : 'http'}://${host}:${port}/${account}`;
  }

  connectionString(where: { account?: string; host?: string; port?: number } = {}): string {
    const { account = this.account } = where;
    const endpoint = this.endpoint(where);
    const protocol = `DefaultEndpointsProtocol=${endpoint.split(':', 1).join()}`;
    return `${protocol};AccountName=${account};AccountKey=${this.keysOf(account)[0]};BlobEndpoint=${endpoint};`;
  }

  async addAccount(account: string): Promise<void> {
    if (!this.#keys.has(account)) this.#keys.set(account, [newKey(), newKey()]);
    await this.#tell();
  }

  /** Replaces the first key, which also ends every SAS that was signed with it. */
  async rotateKey(account: string = this.account): Promise<void> {
    this.#keys.set(account, [newKey(), this.keysOf(account)[1]]);
    await this.#tell();
  }

  get #accounts(): string {
    return [...this.#keys].map(([account, keys]) => [account, ...keys].join(':')).join(';');
  }

  #tell(): Promise<unknown> {
    const { child } = this.process;
    const tell = (): Promise<unknown> => {
      child.send(this.#accounts);
      return withTimeout(once(child, 'message'), 60_000, 'giving Azurite its accounts');
    };
    return (this.#told = this.#told.then(tell, tell));
  }
}
