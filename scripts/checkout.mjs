// Makes a fresh clone usable. It runs before anything is installed, so it imports only what Node.js has.
import { spawnSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('..', import.meta.url));

const NO_TELEMETRY = { TURBO_TELEMETRY_DISABLED: '1', TURBO_NO_UPDATE_NOTIFIER: '1', DO_NOT_TRACK: '1' };

/** Its output goes to standard error, which leaves standard output to the command that the user asked for. */
export function succeeds(program, args) {
  return (
    spawnSync(program, args, { cwd: root, env: { ...process.env, ...NO_TELEMETRY }, stdio: ['ignore', 2, 2] })
      .status === 0
  );
}

export const BUILD = ['build', 'bundle'];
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

export function build() {
  if (!turbo(...BUILD)) process.exit(1);
}

export function install() {
  const changedAt = (file) => statSync(root + file, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  if (changedAt('node_modules/.package-lock.json') >= changedAt('package-lock.json')) return;
  console.error('Installing dependencies');
  if (!succeeds('npm', ['ci', '--include=dev', '--ignore-scripts'])) process.exit(1);
}
