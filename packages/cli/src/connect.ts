import { Bus, tellingOnce, type BusOptions } from '@podtender/bus';
import { Credentials, defaultKubeconfig, Kube } from '@podtender/kube';
import {
  busAddressOf,
  busSettings,
  commonSettings,
  describeSettings,
  duration,
  namespaceName,
  optionalSetting,
  parseSettings,
} from '@podtender/service/settings';
import { Option, type Command } from 'commander';
import { interruption } from './exit.ts';
import { warn } from './output.ts';
import { findRelease, withReleaseBus } from './release.ts';

const lookingSettings = {
  kubeconfig: commonSettings.kubeconfig,
  context: commonSettings.context,
  ownNamespace: optionalSetting(namespaceName, { help: "The release's namespace." }),
  ...busSettings,
  timeout: duration('30s', 'How long to wait for an answer.'),
};

const SHORT_HELP: Record<string, string> = {
  kubeconfig: 'the kubeconfig, as for kubectl',
  context: 'a context of it other than the current one',
  ownNamespace: "the release's namespace, if it is not found without",
  natsUrl: 'use this NATS, as nats://[user:password@]host:port (or NATS_URL), and look for no release',
  timeout: 'how long to wait for an answer (default: 30s)',
};

/** Adds the options of every command that only looks. The rarer ways to reach NATS work as for a service. */
export function withConnectionOptions(command: Command): Command {
  for (const { key, flag } of describeSettings(lookingSettings)) {
    command.addOption(new Option(`--${flag} <value>`, SHORT_HELP[key]).hideHelp(!(key in SHORT_HELP)));
  }
  return command;
}

export interface Session {
  bus: Bus;
  timeoutMs: number;
  /** Aborts on Ctrl-C. */
  signal: AbortSignal;
  /** The namespace that kubectl would use. */
  defaultNamespace(): string;
}

/** Connects as the command's options say, and disconnects when `work` has ended. */
export async function withSession(command: Command, work: (session: Session) => Promise<void>): Promise<void> {
  const flags = describeSettings(lookingSettings).flatMap(({ key, flag }) => {
    const value: unknown = command.optsWithGlobals()[key];
    return typeof value === 'string' ? [`--${flag}=${value}`] : [];
  });
  const settings = parseSettings(lookingSettings, flags, process.env);
  const choice = { kubeconfig: settings.kubeconfig ?? defaultKubeconfig(), context: settings.context };
  const defaultNamespace = (): string => {
    try {
      return new Credentials(choice).namespace ?? 'default';
    } catch (error) {
      if (settings.context) throw error;
      return 'default';
    }
  };
  const connected = async (address: Omit<BusOptions, 'name'>): Promise<void> => {
    const bus = await Bus.connect({ ...address, name: 'reader', timeoutMs: settings.natsTimeout }, tellingOnce(warn));
    try {
      await work({ bus, timeoutMs: settings.timeout, signal: interruption(), defaultNamespace });
    } finally {
      await bus.close();
    }
  };
  const address = busAddressOf(settings);
  if (address) return connected(address);
  const kube = new Kube({ ...choice, name: 'podtender', timeoutMs: settings.timeout });
  return withReleaseBus(kube, await findRelease(kube, settings.ownNamespace), connected);
}
