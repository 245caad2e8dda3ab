import { spawn } from 'node:child_process';
import { closeSync, mkdirSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { sleep, waitFor } from '@podtender/async';
import { clearFolder, readRecord } from '@podtender/sandbox';
import { EXIT } from '../exit.ts';
import { print } from '../output.ts';
import { DIST_DIR } from '../services.ts';

/** Starts `sandbox start` in the background and shows its output until it is ready. Each of its steps has a timeout. */
export async function startDetached(dir: string, args: string[], signal: AbortSignal): Promise<void> {
  if (readRecord(dir)?.running)
    throw new Error(`a sandbox is running in ${dir}; stop it with \`podtender sandbox down --dir ${dir}\``);
  mkdirSync(join(dir, 'logs'), { recursive: true });
  const logFile = join(dir, 'logs', 'sandbox.log');
  const log = openSync(logFile, 'w');
  const command = [join(DIST_DIR, 'podtender.mjs'), 'sandbox', 'start', '--detached', '--dir', dir, ...args];
  const owner = spawn(process.execPath, command, { detached: true, stdio: ['ignore', log, log] });
  closeSync(log);
  signal.addEventListener('abort', () => owner.kill('SIGTERM'));
  for (let shown = 0; ; await sleep(100)) {
    const record = readRecord(dir);
    const ready = record !== undefined && record.pid === owner.pid && record.ready && !signal.aborted;
    const ended = owner.exitCode !== null || owner.signalCode !== null;
    const output = readFileSync(logFile);
    process.stderr.write(output.subarray(shown));
    shown = output.length;
    if (ended) process.exitCode = owner.exitCode || EXIT.failed;
    if (ready || ended) return;
  }
}

export async function stopDetached(dir: string): Promise<void> {
  const record = readRecord(dir);
  if (!record) throw new Error(`${dir} holds no sandbox`);
  if (record.running) process.kill(record.pid, 'SIGTERM');
  await waitFor(`the sandbox's process ${record.pid} to end`, () => !readRecord(dir)?.running, { timeoutMs: 90_000 });
  clearFolder(dir);
  print(`The sandbox in ${dir} ${record.running ? 'has stopped' : 'was not running'}. Its logs are kept.`);
}
