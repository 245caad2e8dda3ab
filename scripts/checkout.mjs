// Makes a fresh clone usable. It runs before anything is installed, so it imports only what Node.js has.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { statSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('..', import.meta.url));

const NO_TELEMETRY = { TURBO_TELEMETRY_DISABLED: '1', TURBO_NO_UPDATE_NOTIFIER: '1', DO_NOT_TRACK: '1' };

/** Its output goes to standard error, which leaves standard output to the command that the user asked for. */
export async function succeeds(program, args, variables = {}) {
  const env = { ...process.env, ...NO_TELEMETRY, ...variables };
  const child = spawn(program, args, { cwd: root, env, stdio: ['ignore', 2, 2] });
  const [code] = await once(child, 'exit');
  return code === 0;
}

export const CHECKS = ['lint', 'lint:format', 'lint:imports', 'lint:unused', 'typecheck'];

/** Runs tasks side by side, and prints only what fails. */
export function turbo(...tasks) {
  return succeeds(`${root}node_modules/.bin/turbo`, [
    'run',
    ...tasks,
    '--continue=always',
    '--output-logs=errors-only',
  ]);
}

export async function build() {
  if (!(await turbo('build', 'bundle'))) process.exit(1);
}

export async function install() {
  const changedAt = (file) => statSync(root + file, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  if (changedAt('node_modules/.package-lock.json') >= changedAt('package-lock.json')) return;
  console.error('Installing dependencies');
  if (!(await succeeds('npm', ['ci', '--include=dev', '--ignore-scripts']))) process.exit(1);
}
