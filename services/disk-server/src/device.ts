import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { waitFor } from '@podtender/async';
import { Refusal, requireTools, runTool } from '@podtender/node-disks';
import { PAGE_BYTES } from './blob-calls.ts';
import { Holder } from './holder.ts';

/** Enough for a sequential reader to have several requests in flight. */
const READ_AHEAD_KIB = 4096;

export function checkMachine(): void {
  requireTools(['bash', 'losetup', 'mkfifo', 'nbdfuse', 'perl', 'qemu-nbd', 'setpriv', 'sleep', 'umount']);
  const missing = ['/dev/fuse', '/dev/loop-control'].find((path) => !existsSync(path));
  if (missing === undefined) return;
  const remedy = "load the kernel modules fuse and loop, and give the disk-server the host's /dev";
  throw new Refusal('FAILED_PRECONDITION', `this node has no ${missing}; ${remedy}`);
}

/** An NBD export as a block device, which outlives this process. All of its state is in its folder. */
export class Device {
  readonly holder: Holder;
  /** The device's path; empty until it is created. */
  path: string;

  constructor(private readonly dir: string) {
    this.holder = new Holder(dir);
    this.path = this.holder.read('device');
  }

  get works(): boolean {
    return this.holder.tell() && this.holder.read('fuse.pid') !== '';
  }

  /** 0 once the device is gone. */
  get sizeBytes(): number {
    const file = `/sys/block/${basename(this.path)}/size`;
    return this.holder.tell() && existsSync(file) ? Number(readFileSync(file, 'utf8')) * PAGE_BYTES : 0;
  }

  /** The export must be served beside the folder, as `<folder>.sock`. `name` is what `losetup --list` shows. */
  async create(name: string, sizeBytes: number, where: { inHolderPod: boolean }): Promise<void> {
    const { holder } = this;
    await holder.start(where);
    await holder.run('relay', 'relay.pid');
    await holder.run(`fuse ${name}`, 'fuse.pid');
    await holder.run(`device ${sizeBytes}`, 'device');
    this.path = holder.read('device');
    try {
      writeFileSync(`/sys/block/${basename(this.path)}/queue/read_ahead_kb`, String(READ_AHEAD_KIB));
    } catch {
      // With a read-only /sys the default read-ahead stays, which is only slower.
    }
  }

  async resize(sizeBytes: number, timeoutMs: number): Promise<void> {
    this.holder.tell(`size ${sizeBytes}`);
    await waitFor(`${this.path} to grow`, () => this.sizeBytes >= sizeBytes, { timeoutMs, intervalMs: 5 });
  }

  /** Lets go of the device, and waits until it is gone, which proves that all its writes have reached the server. */
  async close(timeoutMs: number): Promise<void> {
    this.holder.tell('close');
    await this.holder.untilEnded(`${this.path} to close`, timeoutMs);
  }

  /** From now on, all I/O to the device fails. */
  sever(): void {
    this.holder.tell('cut');
  }

  /** Ends its programs, and removes its folder, its socket, and the mount that a failure may have left. */
  async remove(timeoutMs: number): Promise<void> {
    this.holder.tell('end');
    await this.holder.untilEnded('its holder to end', timeoutMs).catch(() => this.holder.disconnect());
    if (!this.path)
      await runTool('umount', ['--lazy', '--no-canonicalize', join(this.dir, 'fuse')]).catch(() => undefined);
    for (const path of [this.dir, `${this.dir}.sock`]) rmSync(path, { recursive: true, force: true });
  }
}
