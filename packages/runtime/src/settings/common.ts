import * as z from 'zod';
import { badSetting, type SettingsOf } from './parse.ts';
import { duration, integer, namespaceName, oneOf, optionalSetting, parsed, readableFile, setting } from './types.ts';

const natsUrl = parsed('a URL such as nats://host:4222', (text) => {
  const valid = (server: string): boolean =>
    server.includes('://')
      ? /^(nats|tls):\/\/./.test(server) && URL.canParse(server)
      : URL.canParse(`nats://${server}`);
  return text !== '' && text.split(',').every((server) => valid(server.trim())) ? text : undefined;
});

/** How to reach NATS. */
export const busSettings = {
  natsUrl: optionalSetting(natsUrl, {
    help: 'NATS, as nats://[user:password@]host:port or tls://…; commas separate servers.',
    alias: 'NATS_URL',
    secret: true,
  }),
  natsUser: optionalSetting(z.string(), { help: 'The NATS user, if the URL names none.' }),
  natsPassword: optionalSetting(z.string(), { help: "That user's password.", secret: true }),
  natsCredsFile: optionalSetting(readableFile, { help: 'A NATS credentials file, in place of a password.' }),
  // Not checked at startup: on a first install the kubelet mounts the file a moment later. Read at each connect.
  natsCaFile: optionalSetting(z.string(), { help: "The CA of the NATS server's certificate." }),
  natsCertFile: optionalSetting(readableFile, { help: 'A client certificate for NATS.' }),
  natsKeyFile: optionalSetting(readableFile, { help: "That certificate's key." }),
  natsTimeout: duration('5s', 'How long a call to NATS may take.'),
};

/** What every process takes, even one that talks to neither Kubernetes nor NATS. */
export const processSettings = {
  httpHost: setting(z.string(), { fallback: '127.0.0.1', help: 'The address of /healthz, /readyz and /metrics.' }),
  httpPort: integer(0, 'Their port; 0 takes a free one, which the log names.', { min: 0, max: 65_535 }),
  logLevel: setting(oneOf(['debug', 'info', 'warn', 'error']), {
    fallback: 'info',
    help: 'debug, info, warn or error.',
  }),
  drainTimeout: duration('25s', 'How long work in progress may continue after SIGTERM.'),
};
export type ProcessSettings = SettingsOf<typeof processSettings>;

/** What every service takes. */
export const commonSettings = {
  kubeconfig: optionalSetting(z.string(), {
    help: "The cluster to act on. In a pod, the pod's ServiceAccount is used without it.",
    alias: 'KUBECONFIG',
  }),
  context: optionalSetting(z.string(), { help: 'A context of that kubeconfig other than the current one.' }),
  ownNamespace: setting(namespaceName, { fallback: 'podtender', help: "The namespace of podtender's own Leases." }),
  apiTimeout: duration('30s', 'How long a call to the API server may take.'),
  apiCheckInterval: duration('30s', 'How often to check that the API server answers, when no other call has.'),
  ...busSettings,
  ...processSettings,
};
export type CommonSettings = SettingsOf<typeof commonSettings>;

export interface BusAddress {
  url: string;
  user: string | undefined;
  password: string | undefined;
  credsFile: string | undefined;
  caFile: string | undefined;
  certFile: string | undefined;
  keyFile: string | undefined;
  timeoutMs: number;
}

/** Undefined when no URL is set. */
export function busAddressOf(settings: SettingsOf<typeof busSettings>): BusAddress | undefined {
  if (settings.natsUrl === undefined) return undefined;
  return {
    url: settings.natsUrl,
    user: settings.natsUser,
    password: settings.natsPassword,
    credsFile: settings.natsCredsFile,
    caFile: settings.natsCaFile,
    certFile: settings.natsCertFile,
    keyFile: settings.natsKeyFile,
    timeoutMs: settings.natsTimeout,
  };
}

/** Returns the NATS address. Throws BadSetting without one, or if no cluster is named and this is not a pod. */
export function requireTargets(settings: CommonSettings): BusAddress {
  if (settings.kubeconfig === undefined && !process.env.KUBERNETES_SERVICE_HOST)
    throw badSetting('kubeconfig', 'name the cluster to act on, here or in KUBECONFIG');
  const address = busAddressOf(settings);
  if (!address) throw badSetting('natsUrl', 'name the NATS server, here or in NATS_URL');
  return address;
}
