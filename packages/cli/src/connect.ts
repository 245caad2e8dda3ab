import { resolve } from 'node:path';
import { messageOf, parseDuration, untilAborted } from '@podtender/async';
import type { Bus, BusOptions } from '@podtender/bus';
import { Credentials, defaultKubeconfig, Kube, type ClusterChoice } from '@podtender/kube';
import {
  busAddressOf,
  busSettings,
  commonSettings,
  describeSettings,
  duration,
  namespaceName,
  optionalSetting,
  parseSettings,
  type SettingsOf,
  type SettingsShape,
} from '@podtender/runtime/settings';
import { InvalidArgumentError, Option, type Command } from 'commander';
import { interruption } from './exit.ts';
import { loadBus } from './load-bus.ts';
import { warn } from './output.ts';
import { findRelease, withReleaseBus, type Release } from './release.ts';

const clusterSettings = {
  kubeconfig: commonSettings.kubeconfig,
  context: commonSettings.context,
  ownNamespace: optionalSetting(namespaceName, { help: "The release's namespace." }),
  timeout: duration('30s', 'How long to wait for an answer.'),
};

const lookingSettings = { ...clusterSettings, ...busSettings };

const SHORT_HELP: Record<string, string> = {
  kubeconfig: 'the kubeconfig, as for kubectl',
  context: 'a context of it other than the current one',
  ownNamespace: "the release's namespace, if it is not found without",
  natsUrl: 'use this NATS, as nats://[user:password@]host:port (or NATS_URL), and look for no release',
  timeout: 'how long to wait for an answer (default: 30s)',
};

function withOptions(command: Command, shape: SettingsShape): Command {
  for (const { key, flag } of describeSettings(shape)) {
    if (command.options.some(({ long }) => long === `--${flag}`)) continue;
    command.addOption(new Option(`--${flag} <value>`, SHORT_HELP[key]).hideHelp(!(key in SHORT_HELP)));
  }
  return command;
}

/** Adds the options of a command that reads from the bus. The rarer NATS options are the same as a service's. */
export function withConnectionOptions(command: Command): Command {
  return withOptions(command, lookingSettings);
}

/** Adds the options of a command that needs only the API server. */
export function withClusterOptions(command: Command): Command {
  return withOptions(command, clusterSettings);
}

/** An option for a duration, which is parsed into milliseconds. */
export function durationOption(flag: string, help: string, fallback: string): Option {
  const parse = (text: string): number => {
    const ms = text === '0' ? 0 : parseDuration(text);
    if (ms === undefined) throw new InvalidArgumentError('Expected a duration such as 90s or 10m.');
    return ms;
  };
  return new Option(`${flag} <duration>`, help).argParser(parse).default(parse(fallback), fallback);
}

/** For a command that waits: its `--timeout` is for the whole wait, and not for one answer. */
export function withTimeoutOption(command: Command, fallback: string): Command {
  return command.addOption(durationOption('--timeout', 'how long to wait', fallback));
}

/** The command's options that are among these settings, as flags. */
export function flagsOf(command: Command, shape: SettingsShape): string[] {
  return describeSettings(shape).flatMap(({ key, flag }) => {
    const value: unknown = command.optsWithGlobals()[key];
    return typeof value === 'string' ? [`--${flag}=${value}`] : [];
  });
}

function settingsOf<Shape extends SettingsShape>(command: Command, shape: Shape): SettingsOf<Shape> {
  return parseSettings(shape, flagsOf(command, shape), process.env);
}

type ClusterSettings = SettingsOf<typeof clusterSettings>;

function choiceOf({ kubeconfig, context }: ClusterSettings): ClusterChoice {
  return { kubeconfig: kubeconfig ?? defaultKubeconfig(), context };
}

/** The same number of retries as kubectl. */
const RETRIES = 10;

function kubeFor(settings: ClusterSettings): Kube {
  return new Kube({ ...choiceOf(settings), name: 'podtender', timeoutMs: settings.timeout, retries: RETRIES });
}

interface Invocation {
  timeoutMs: number;
  /** Aborts on Ctrl-C. */
  signal: AbortSignal;
  /** The namespace that kubectl would use. */
  defaultNamespace: () => string;
}

function invocationOf(settings: ClusterSettings): Invocation {
  const defaultNamespace = (): string => {
    try {
      return new Credentials(choiceOf(settings)).namespace ?? 'default';
    } catch (error) {
      if (settings.context) throw error;
      return 'default';
    }
  };
  return { timeoutMs: settings.timeout, signal: interruption(), defaultNamespace };
}

export interface ClusterSession extends Invocation {
  /** The API server, with the user's own permissions. */
  kube: Kube;
  /** What `--own-namespace` names. */
  ownNamespace: string | undefined;
  /** The kubeconfig and the context, for a program that is to reach the same cluster. */
  cluster: ClusterChoice;
}

/** For a command that needs only the API server, and so works where podtender or NATS is down. */
export async function withCluster(
  command: Command,
  work: (session: ClusterSession) => Promise<void>,
  { cleansUp = false } = {},
): Promise<void> {
  const settings = settingsOf(command, clusterSettings);
  const kube = kubeFor(settings);
  try {
    const session = {
      kube,
      ownNamespace: settings.ownNamespace,
      cluster: choiceOf(settings),
      ...invocationOf(settings),
    };
    // Ctrl-C must not wait for a call that hangs, unless the work has something to clean up.
    await (cleansUp ? work(session) : Promise.race([work(session), untilAborted(session.signal)]));
    session.signal.throwIfAborted();
  } finally {
    kube.close();
  }
}

export interface Session extends Invocation {
  bus: Bus;
}

export function connecting(timeoutMs: number, work: (bus: Bus) => Promise<void>) {
  return async (address: Omit<BusOptions, 'name'>): Promise<void> => {
    const { Bus, tellingOnce } = await loadBus();
    const bus = await Bus.connect({ ...address, name: 'reader', timeoutMs }, tellingOnce(warn));
    try {
      await work(bus);
    } finally {
      await bus.close();
    }
  };
}

/** Connects as the command's options say, and disconnects when `work` has ended. */
export async function withSession(command: Command, work: (session: Session) => Promise<void>): Promise<void> {
  const settings = settingsOf(command, lookingSettings);
  const connected = connecting(settings.natsTimeout, (bus) => work({ bus, ...invocationOf(settings) }));
  const address = busAddressOf(settings);
  if (address) return connected(address);
  const kube = kubeFor(settings);
  return withReleaseBus(kube, await findRelease(kube, settings.ownNamespace), connected);
}

/** Whether `--kubeconfig` differs from the shell's KUBECONFIG, in which case the shell's NATS_URL does not apply. */
function namesAnotherCluster(command: Command): boolean {
  const { KUBECONFIG } = process.env;
  const { kubeconfig, natsUrl } = command.optsWithGlobals<{ kubeconfig?: string; natsUrl?: string }>();
  return Boolean(KUBECONFIG && kubeconfig && !natsUrl && resolve(kubeconfig) !== resolve(KUBECONFIG));
}

/**
 * For a command that can do without the bus. `work` runs once: with the bus, or without it and with the reason, if
 * there is one.
 */
export async function withBusIfThere(
  command: Command,
  kube: Kube,
  release: Release | undefined,
  work: (bus?: Bus, trouble?: string) => Promise<void>,
): Promise<void> {
  const settings = settingsOf(command, lookingSettings);
  const address = namesAnotherCluster(command) ? undefined : busAddressOf(settings);
  let reached = false;
  const connected = connecting(settings.natsTimeout, (bus) => {
    reached = true;
    return work(bus);
  });
  const using = address ? connected(address) : release && withReleaseBus(kube, release, connected);
  if (!using) return work();
  return using.catch((error: unknown) => {
    if (reached) throw error;
    return work(undefined, messageOf(error));
  });
}
