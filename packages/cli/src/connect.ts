import { Bus, type BusObserver } from '@podtender/bus';
import { Credentials, defaultKubeconfig } from '@podtender/kube';
import {
  badSetting,
  busAddressOf,
  busSettings,
  commonSettings,
  describeSettings,
  duration,
  parseSettings,
} from '@podtender/service/settings';
import { Option, type Command } from 'commander';
import { interruption } from './exit.ts';
import { warn } from './output.ts';

const lookingSettings = {
  kubeconfig: commonSettings.kubeconfig,
  context: commonSettings.context,
  ...busSettings,
  timeout: duration('30s', 'How long to wait for an answer.'),
};

const SHORT_HELP: Record<string, string> = {
  kubeconfig: 'the kubeconfig, as for kubectl',
  context: 'a context of it other than the current one',
  natsUrl: 'NATS, as nats://[user:password@]host:port (or NATS_URL)',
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

function telling(): BusObserver {
  const waits = new Map<string, string>();
  return {
    expect: () => undefined,
    waiting(topic, reason) {
      if (waits.get(topic) !== reason) warn(`waiting for ${topic}: ${reason}`);
      waits.set(topic, reason);
    },
    settled: (topic) => void waits.delete(topic),
    setAside: (subject, reason) => warn(`passed over the message on ${subject}: ${reason}`),
  };
}

/** Connects as the command's options say, and disconnects when `work` has ended. */
export async function withSession(command: Command, work: (session: Session) => Promise<void>): Promise<void> {
  const flags = describeSettings(lookingSettings).flatMap(({ key, flag }) => {
    const value: unknown = command.getOptionValue(key);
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
  const address = busAddressOf(settings);
  if (!address) throw badSetting('natsUrl', 'name the NATS server, here or in NATS_URL');
  const bus = await Bus.connect({ ...address, name: 'reader' }, telling());
  try {
    await work({ bus, timeoutMs: settings.timeout, signal: interruption(), defaultNamespace });
  } finally {
    await bus.close();
  }
}
