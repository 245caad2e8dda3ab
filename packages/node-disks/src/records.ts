import { chmodSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { hasErrno, messageOf } from '@podtender/async';
import type * as z from 'zod';
import { fileKey } from './places.ts';

/**
 * One root-only JSON file per disk, which survives a restart of the process. A reboot loses the mounts anyway, so
 * nothing is fsynced, and a damaged file is skipped.
 */
export class Records<T extends { uri: string }> {
  readonly #records = new Map<string, T>();

  constructor(
    private readonly dir: string,
    schema: z.ZodType<T>,
    warn: (message: string) => void,
  ) {
    mkdirSync(dir, { recursive: true });
    chmodSync(dir, 0o700);
    for (const name of readdirSync(dir).filter((each) => each.endsWith('.json'))) {
      try {
        const record = schema.parse(JSON.parse(readFileSync(join(dir, name), 'utf8')));
        this.#records.set(record.uri, record);
      } catch (error) {
        // A syntax error would quote the file, which may hold a SAS.
        warn(`skipped ${join(dir, name)}: ${error instanceof SyntaxError ? 'it is not JSON' : messageOf(error)}`);
      }
    }
  }

  get all(): T[] {
    return [...this.#records.values()];
  }

  get(uri: string): T | undefined {
    return this.#records.get(uri);
  }

  /** Throws if the node's disk is full. */
  save(record: T): void {
    const file = this.#fileOf(record.uri);
    writeFileSync(`${file}.partial`, JSON.stringify(record), { mode: 0o600 });
    renameSync(`${file}.partial`, file);
    this.#records.set(record.uri, record);
  }

  /** Like `save`, but only in memory if the node's disk is full. For changes that a restart can infer from the mounts. */
  saveIfRoom(record: T): void {
    try {
      this.save(record);
    } catch (error) {
      if (!hasErrno(error, 'ENOSPC', 'EDQUOT')) throw error;
      this.#records.set(record.uri, record);
    }
  }

  remove(uri: string): void {
    for (const suffix of ['', '.partial']) rmSync(this.#fileOf(uri) + suffix, { force: true });
    this.#records.delete(uri);
  }

  #fileOf(uri: string): string {
    return join(this.dir, `${fileKey(uri)}.json`);
  }
}
