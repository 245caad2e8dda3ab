import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { formatDuration, messageOf } from '@podtender/async';
import { Refusal } from './refusal.ts';

/** Enough to check or grow the largest file system, over a slow link. */
const TOOL_TIMEOUT_MS = 3_600_000;

/** Tools get none of the service's settings, and run in English, since some of their output is parsed. */
export function toolEnvironment(): NodeJS.ProcessEnv {
  return { PATH: process.env.PATH, LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH, LC_ALL: 'C' };
}

export function requireTools(names: string[]): void {
  const dirs = (process.env.PATH ?? '').split(delimiter);
  const missing = names.filter((name) => !dirs.some((dir) => existsSync(join(dir, name))));
  if (missing.length === 0) return;
  throw new Refusal(
    'FAILED_PRECONDITION',
    `${missing.join(', ')} cannot be found on this node's PATH; run the disk services from the image podtender-node`,
  );
}

/** Runs a program to its end and gives its output. A failure quotes the end of what it printed. */
export function runTool(program: string, args: string[], accepted: number[] = []): Promise<string> {
  return new Promise((resolve, reject) => {
    requireTools([program]);
    const options = { env: toolEnvironment(), timeout: TOOL_TIMEOUT_MS, maxBuffer: 2 ** 24 };
    const child = execFile(program, args, options, (error, stdout, stderr) => {
      if (!error || accepted.some((code) => code === error.code)) return resolve(stdout);
      const said = messageOf(`${stdout}\n${stderr}`).slice(-500) || messageOf(error);
      const outcome = error.killed ? `took longer than ${formatDuration(TOOL_TIMEOUT_MS)}` : 'failed';
      reject(new Refusal('INTERNAL', `${program} ${outcome}: ${said}`));
    });
    child.stdin?.end();
  });
}
