import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { basename, join } from 'node:path';
import { messageOf, waitFor, withTimeout } from '@podtender/async';
import { Refusal, requireTools, runTool, toolEnvironment } from '@podtender/node-disks';

const START_TIMEOUT_MS = 30_000;

/**
 * Detaching a loop device that is open only marks it, to go when its last user does. With the FUSE mount let go as
 * well, nbdfuse then ends by itself. So however the server ends, nothing outlives the file system's own mounts.
 * The server must not be that last user: closing a device waits for its writes, which the server has to answer.
 */
const HOLDER = `set -e
device=$(losetup --find --show --direct-io=on "$1/$2")
exec 3<"$device"
losetup --detach "$device"
umount --lazy --no-canonicalize "$1"
echo "$device"
read -r _`;

/** Enough for a sequential reader to have several requests in flight. */
const READ_AHEAD_KIB = 4096;

export function checkMachine(): void {
  requireTools(['nbdfuse', 'losetup', 'umount', 'sh']);
  const missing = ['/dev/fuse', '/dev/loop-control'].find((path) => !existsSync(path));
  if (missing === undefined) return;
  const remedy = "load the kernel modules fuse and loop, and give the disk-server the host's /dev";
  throw new Refusal('FAILED_PRECONDITION', `this node has no ${missing}; ${remedy}`);
}

/** Removes the folder in which a device was made, and the mount that a crash may have left there. */
export async function removeWorkDir(dir: string): Promise<void> {
  const mountPoint = join(dir, 'fuse');
  await runTool('umount', ['--lazy', '--no-canonicalize', mountPoint]).catch(() => undefined);
  rmSync(dir, { recursive: true, force: true });
}

class Helper {
  readonly child: ChildProcess;
  readonly ended: Promise<unknown>;
  readonly gone = new AbortController();
  output = '';
  #complaints = '';

  constructor(name: string, [program, ...args]: [string, ...string[]], descriptor3: Socket | 'ignore' = 'ignore') {
    this.child = spawn(program, args, {
      env: toolEnvironment(),
      cwd: '/',
      stdio: ['pipe', 'pipe', 'pipe', descriptor3],
    });
    this.child.stdin?.on('error', () => undefined);
    this.child.stdout?.on('data', (chunk: Buffer) => (this.output += chunk.toString()));
    this.child.stderr?.on(
      'data',
      (chunk: Buffer) => (this.#complaints = `${this.#complaints}${chunk.toString()}`.slice(-500)),
    );
    this.ended = once(this.child, 'close')
      .catch((error: unknown) => (this.#complaints = messageOf(error)))
      .then(() => this.gone.abort(new Refusal('INTERNAL', `${name} failed: ${messageOf(this.#complaints)}`)));
  }

  async until(what: string, probe: () => boolean): Promise<void> {
    await waitFor(what, probe, { timeoutMs: START_TIMEOUT_MS, intervalMs: 2, signal: this.gone.signal });
  }
}

/** An NBD export as a block device, by way of nbdfuse and a loop device. */
export class Device {
  private constructor(
    readonly path: string,
    private readonly nbdfuse: Helper,
    private readonly holder: Helper,
  ) {}

  /** It takes over `connection`. `name` is what `losetup --list` shows. */
  static async create(connection: Socket, workDir: string, name: string): Promise<Device> {
    const [mountPoint, pidFile] = [join(workDir, 'fuse'), join(workDir, 'pid')];
    let nbdfuse: Helper;
    try {
      mkdirSync(mountPoint, { recursive: true });
      nbdfuse = new Helper(
        'nbdfuse',
        ['nbdfuse', '--pidfile', pidFile, join(mountPoint, name), '--fd', '3'],
        connection,
      );
    } finally {
      connection.destroy();
    }
    let holder: Helper | undefined;
    try {
      await nbdfuse.until('nbdfuse to mount', () => existsSync(pidFile));
      holder = new Helper('making a loop device', ['sh', '-c', HOLDER, 'hold-device', mountPoint, name]);
      await holder.until('a loop device', () => holder?.output.endsWith('\n') === true);
      rmSync(workDir, { recursive: true });
      const device = new Device(holder.output.trim(), nbdfuse, holder);
      device.#tune();
      return device;
    } catch (error) {
      holder?.child.stdin?.end();
      nbdfuse.child.kill('SIGKILL');
      await removeWorkDir(workDir);
      throw error;
    }
  }

  /** Lets go of the device, and waits until it is gone, which proves that all its writes have reached the server. */
  async close(timeoutMs: number): Promise<void> {
    this.holder.child.stdin?.end();
    await withTimeout(Promise.all([this.holder.ended, this.nbdfuse.ended]), timeoutMs, `closing ${this.path}`);
  }

  /** From now on, all I/O to the device fails. */
  async sever(timeoutMs: number): Promise<void> {
    this.nbdfuse.child.kill('SIGKILL');
    await this.close(timeoutMs);
  }

  #tune(): void {
    try {
      writeFileSync(`/sys/block/${basename(this.path)}/queue/read_ahead_kb`, String(READ_AHEAD_KIB));
    } catch {
      // With a read-only /sys, it is only slower.
    }
  }
}
