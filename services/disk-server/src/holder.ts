// Controls a disk's `hold.sh`. In a cluster it runs in the disk-holder's pod, which starts it on request.
import { spawn } from 'node:child_process';
import { closeSync, constants, existsSync, mkdirSync, openSync, readFileSync, writeFileSync, writeSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { hasErrno, messageOf, waitFor } from '@podtender/async';
import { Refusal, toolEnvironment } from '@podtender/node-disks';
import script from './hold.sh?raw';

const START_TIMEOUT_MS = 30_000;

/** Undefined when nothing reads the pipe. */
function openPipe(path: string): number | undefined {
  try {
    return openSync(path, constants.O_WRONLY | constants.O_NONBLOCK);
  } catch (error) {
    if (hasErrno(error, 'ENXIO', 'ENOENT')) return undefined;
    throw error;
  }
}

/** Throws unless the disk-holder's pod is running. */
export function tellHolderPod(serverDir: string, line = ''): void {
  const pipe = openPipe(join(serverDir, 'holder'));
  if (pipe === undefined)
    throw new Refusal('UNAVAILABLE', 'no disk-holder is running on this node; see the pods of its DaemonSet');
  try {
    writeSync(pipe, line);
  } finally {
    closeSync(pipe);
  }
}

export class Holder {
  #pipe: number | undefined;

  /** Finds the script of this folder, if it is running. */
  constructor(readonly dir: string) {
    this.#connect();
  }

  async start({ inHolderPod }: { inHolderPod: boolean }): Promise<void> {
    const file = join(this.dir, 'hold');
    mkdirSync(join(this.dir, 'fuse'), { recursive: true });
    writeFileSync(file, script);
    if (inHolderPod) tellHolderPod(dirname(this.dir), `${basename(this.dir)}\n`);
    else
      spawn('bash', [file], { env: toolEnvironment(), cwd: '/', stdio: 'ignore', detached: true })
        .on('error', () => undefined)
        .unref();
    await waitFor("the device's holder to start", () => this.#connect(), {
      timeoutMs: START_TIMEOUT_MS,
      intervalMs: 2,
    });
    this.tell();
  }

  /** Sends an order, and returns whether the script still runs. An empty order makes it check its programs. */
  tell(order = ''): boolean {
    try {
      if (this.#pipe !== undefined) writeSync(this.#pipe, `${order}\n`);
    } catch (error) {
      if (!hasErrno(error, 'EAGAIN')) this.disconnect();
    }
    return this.#pipe !== undefined;
  }

  /** Sends an order that starts a program, and waits until `file` in the folder has content. */
  async run(order: string, file: string): Promise<void> {
    this.tell(order);
    await waitFor(`the device's ${file}`, () => this.read(file) !== '' || !this.tell(), {
      timeoutMs: START_TIMEOUT_MS,
      intervalMs: 2,
    });
    if (!this.tell()) throw new Refusal('INTERNAL', `cannot make a device: ${this.stderrTail}`);
  }

  async untilEnded(what: string, timeoutMs: number): Promise<void> {
    await waitFor(what, () => !this.tell(), { timeoutMs, intervalMs: 5 });
  }

  read(file: string): string {
    const path = join(this.dir, file);
    return existsSync(path) ? readFileSync(path, 'utf8').trim() : '';
  }

  get stderrTail(): string {
    return (
      messageOf(this.read('log').slice(-300)) ||
      "the programs that hold its device have ended, or the disk-holder's pod has"
    );
  }

  /** The script holds the device's I/O until the next server connects. */
  disconnect(): void {
    if (this.#pipe !== undefined) closeSync(this.#pipe);
    this.#pipe = undefined;
  }

  #connect(): boolean {
    this.#pipe = openPipe(join(this.dir, 'orders'));
    return this.#pipe !== undefined;
  }
}
