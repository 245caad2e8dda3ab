// `podtender run`. The launcher loads this file without the rest of the CLI.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { messageOf, sleep, supervise } from '@podtender/async';
import { CLUSTER_SERVICES, SERVICE_NAMES, SERVICES } from '@podtender/manifests/catalog';
import type { Service } from '@podtender/runtime/host';
import { runUntilSignalled } from '@podtender/runtime/process';
import {
  BadSetting,
  commonSettings,
  parseSettings,
  processSettings,
  settingsHelp,
  splitFlags,
} from '@podtender/runtime/settings';
import { EXIT, Failure, interruption } from './exit.ts';
import { DIST_DIR, loadService, parseServices } from './services.ts';

function helpFor(services: Service[]): string {
  const own = services.map(({ name, settings }) => {
    const shape = Object.entries(settings.shape).filter(([key]) => !(key in commonSettings));
    return `${name}:\n${settingsHelp(Object.fromEntries(shape))}\n`;
  });
  return `Usage: podtender run <service>... | all [settings]

The services share one process. Each setting is a flag or a variable, and applies to every service that has it.
PODTENDER_RECOVERY__LOG_LEVEL is PODTENDER_LOG_LEVEL for that service alone.

Examples:
  podtender run all --kubeconfig ~/.kube/config --nats-url nats://localhost:4222
  podtender run watcher sidecar-unmounter --dry-run

Every service:
${settingsHelp(commonSettings)}
${own.join('')}`;
}

/** A node's I/O waits while the disk-server's process is busy or down, so no other service may share that process. */
function runApart(name: string, argv: string[]): Promise<void> {
  const signal = interruption();
  return supervise({ signal, onFailure: () => undefined }, async () => {
    const child = fork(join(DIST_DIR, 'podtender.mjs'), ['run', name, ...argv]);
    const stop = (): boolean => child.kill('SIGTERM');
    signal.addEventListener('abort', stop);
    await once(child, 'exit').finally(() => signal.removeEventListener('abort', stop));
    await sleep(1000, signal);
  });
}

async function runServices(services: Service[], argv: string[]): Promise<void> {
  if (services.length === 1) return runUntilSignalled(services, { argv, env: process.env });
  const env = { PODTENDER_SERVICES: services.map(({ name }) => name).join(), ...process.env };
  const flagsFor = splitFlags(
    services.map(({ settings }) => settings.shape),
    argv,
  );
  for (const service of services) service.configure(flagsFor(service.settings.shape), env);
  const { httpPort } = parseSettings(processSettings, flagsFor(processSettings), env);
  const together = services.filter(({ connects }) => connects);
  const apart = services
    .filter(({ connects }) => !connects)
    .map(({ name, settings }) =>
      runApart(name, [...flagsFor(settings.shape), `--http-port=${httpPort && httpPort + 1}`]),
    );
  const flags = [...new Set(together.flatMap(({ settings }) => flagsFor(settings.shape)))];
  await Promise.all([runUntilSignalled(together, { argv: flags, env }), ...apart]);
}

/** What `all` stands for. */
function allWith(argv: string[]): string[] {
  const isGiven = (key: string): boolean => {
    const flag = key.replace(/[A-Z]/g, '-$&').toLowerCase();
    const variable = new RegExp(`^PODTENDER_(\\w+__)?${flag.replaceAll('-', '_').toUpperCase()}$`);
    return (
      argv.some((word) => word.split('=')[0] === `--${flag}`) ||
      Object.entries(process.env).some(([name, value]) => value && variable.test(name))
    );
  };
  return [...CLUSTER_SERVICES, ...SERVICES.flatMap(({ name, onlyWith }) => (onlyWith?.some(isGiven) ? name : []))];
}

/** Takes the words after `run`, and ends the process when the services have stopped. */
export async function run(words: string[]): Promise<void> {
  const firstFlag = words.findIndex((word) => word.startsWith('-'));
  const argv = firstFlag === -1 ? [] : words.slice(firstFlag);
  let names: string[] = [];
  try {
    names = parseServices(words.slice(0, words.length - argv.length), allWith(argv));
    if (argv.includes('--help') || argv.includes('-h'))
      process.stdout.write(helpFor(await Promise.all((names.length > 0 ? names : SERVICE_NAMES).map(loadService))));
    else if (names.length > 0) await runServices(await Promise.all(names.map(loadService)), argv);
    else throw new Failure(`name the services first: all, or any of ${SERVICE_NAMES.join(', ')}`, EXIT.usage);
  } catch (error) {
    if (!(error instanceof BadSetting || error instanceof Failure)) throw error;
    process.stderr.write(`podtender${names.length === 1 ? ` ${names.join()}` : ''}: ${messageOf(error)}\n`);
    process.exitCode = EXIT.usage;
  }
  process.stdout.write('', () => process.exit());
}
