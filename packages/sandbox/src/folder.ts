// The files in a sandbox's folder that other processes read.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { shellQuote } from '@podtender/async';
import { EXAMPLE_NAMES, exampleManifest } from '@podtender/manifests';
import * as z from 'zod';
import type { WorkDir } from './work-dir.ts';

const RECORD = 'sandbox.json';
const THROWAWAY = ['data', 'bin', 'env', 'kubeconfig', 'examples'];

const recordSchema = z.object({ pid: z.number(), startedAt: z.string(), ready: z.boolean(), hasNode: z.boolean() });
export type SandboxRecord = z.infer<typeof recordSchema> & { running: boolean };

/** A process's start time, which tells it from a later process with the same pid. Empty if it has ended. */
function startTimeOf(pid: number): string {
  if (process.platform !== 'linux')
    return spawnSync('ps', ['-o', 'lstart=', '-p', String(pid)])
      .stdout.toString()
      .trim();
  try {
    const fields = readFileSync(`/proc/${pid}/stat`, 'utf8')
      .replace(/^.*\) /s, '')
      .split(' ');
    return fields[0] === 'Z' ? '' : (fields[19] ?? '');
  } catch {
    return '';
  }
}

/** Undefined when the folder has never held a sandbox. */
export function readRecord(dir: string): SandboxRecord | undefined {
  if (!existsSync(join(dir, RECORD))) return undefined;
  const record = recordSchema.parse(JSON.parse(readFileSync(join(dir, RECORD), 'utf8')));
  return { ...record, running: startTimeOf(record.pid) === record.startedAt };
}

export function writeRecord(dir: string, state: { ready: boolean; hasNode: boolean }): void {
  const partial = join(dir, `${RECORD}.partial`);
  writeFileSync(partial, JSON.stringify({ pid: process.pid, startedAt: startTimeOf(process.pid), ...state }));
  renameSync(partial, join(dir, RECORD));
}

/** Removes a stopped sandbox's files, except its logs. The node's mounts were in another namespace, so none is here. */
export function clearFolder(dir: string): void {
  for (const name of THROWAWAY) rmSync(join(dir, name), { recursive: true, force: true, maxRetries: 20 });
}

/** Takes `dir` for this process's sandbox. It never removes a file that a sandbox did not create. */
export function claimFolder(dir: string): void {
  const earlier = readRecord(dir);
  if (earlier?.running && earlier.pid !== process.pid) {
    throw new Error(`a sandbox is running in ${dir}; stop it with \`podtender sandbox down --dir ${dir}\``);
  }
  const taken = earlier ? undefined : THROWAWAY.find((name) => existsSync(join(dir, name)));
  if (taken) throw new Error(`${join(dir, taken)} exists and is not a sandbox's; choose another --dir`);
  clearFolder(dir);
  mkdirSync(dir, { recursive: true });
  writeRecord(dir, { ready: false, hasNode: false });
}

/** Writes `env`, and the `bin` and `examples` that go with it. */
export function writeEnvironment({ dir, programs }: WorkDir, distDir: string, variables: Record<string, string>): void {
  const bin = join(dir, 'bin');
  mkdirSync(bin);
  mkdirSync(join(dir, 'examples'));
  for (const name of ['kubectl', 'helm']) {
    const found = programs.find(name);
    if (found) symlinkSync(found, join(bin, name));
  }
  const launcher = `#!/bin/sh\nexec ${shellQuote(process.execPath)} ${shellQuote(join(distDir, 'podtender.mjs'))} "$@"\n`;
  writeFileSync(join(bin, 'podtender'), launcher, { mode: 0o755 });
  for (const name of EXAMPLE_NAMES) writeFileSync(join(dir, 'examples', `${name}.yaml`), exampleManifest(name, true));
  const lines = Object.entries(variables).map(([name, value]) => `export ${name}=${shellQuote(value)}\n`);
  writeFileSync(join(dir, 'env'), `${lines.join('')}export PATH=${shellQuote(bin)}:"$PATH"\n`, { mode: 0o600 });
}
