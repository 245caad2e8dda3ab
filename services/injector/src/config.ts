import { VERSION } from '@podtender/contracts';
import { WAYS_TO_WAIT } from '@podtender/migrations';
import {
  badSetting,
  commonSettings,
  duration,
  integer,
  listOf,
  namespaceName,
  oneOf,
  optionalSetting,
  parsed,
  defineSettings,
  readableFile,
  setting,
  toggle,
  type Parsed,
} from '@podtender/runtime/settings';
import * as z from 'zod';

const PORT = { min: 0, max: 65_535 };
const quantity = parsed('a quantity such as 100m or 64Mi', (text) =>
  /^\d+(\.\d+)?(m|[kMG]|[KMG]i)?$/.test(text) ? text : undefined,
);
const hostAndPort = parsed('host:port', (text) =>
  /^[^/@\s]+:\d+$/.test(text) && URL.canParse(`http://${text}`) ? text : undefined,
);

const shape = {
  ...commonSettings,
  namespaces: setting(listOf(namespaceName), { fallback: '', help: 'Look for Migrators only in these namespaces.' }),
  waitWith: setting(oneOf(WAYS_TO_WAIT), {
    fallback: 'init-container',
    help: 'How pods are held unless their Migrator says otherwise: init-container or scheduling-gate.',
  }),
  holdMigrated: toggle('Hold even a pod whose release is already migrated.'),
  waiterImage: optionalSetting(z.string(), { help: "The waiter's image; by default podtender's own." }),
  waiterAddress: optionalSetting(hostAndPort, { help: 'Where waiters reach the injectors; by default their Service.' }),
  waiterCpu: setting(quantity, { fallback: '100m', help: "The waiter's CPU request and limit." }),
  waiterMemory: setting(quantity, { fallback: '64Mi', help: "The waiter's memory request and limit." }),
  webhookPort: integer(0, 'The HTTPS port of /mutate-v1-pod; 0 takes a free one, which the log names.', PORT),
  waiterPort: integer(0, 'The HTTP port that waiters ask; 0 as above.', PORT),
  maxWaiters: integer(5000, 'Requests of waiters that one replica holds open. Further waiters poll.'),
  lookUpTimeout: duration('3s', "How long a review may wait for the API server. Keep it below the webhook's timeout."),
  webhookName: optionalSetting(z.string(), {
    help: 'Keep the MutatingWebhookConfigurations NAME-required and NAME-namespaces up to date.',
  }),
  certSecret: optionalSetting(z.string(), {
    help: 'An existing Secret in which the replicas keep and rotate their certificate.',
  }),
  certHost: setting(z.string(), { fallback: 'localhost', help: 'The name or address on that certificate.' }),
  certLifetime: duration('21d', 'How long that certificate is valid. It is replaced after a third of the time.', 3000),
  tlsCertFile: optionalSetting(readableFile, { help: 'A certificate that something else rotates, in place of that.' }),
  tlsKeyFile: optionalSetting(readableFile, { help: "That certificate's key." }),
  webhookSyncInterval: duration('20s', 'How often the certificate and the webhook configurations are checked.'),
  shutdownDelay: duration('0s', 'How long to go on serving after SIGTERM, while the endpoints are updated.', 0),
};

export const settings = defineSettings(shape).transform((given) => {
  if (given.tlsCertFile && !given.tlsKeyFile) throw badSetting('tlsKeyFile', 'name the key of --tls-cert-file');
  if (given.tlsKeyFile && !given.tlsCertFile) throw badSetting('tlsCertFile', 'name the certificate of --tls-key-file');
  if (given.webhookName && !given.certSecret && !given.tlsCertFile) {
    throw badSetting(
      'certSecret',
      'with --webhook-name the replicas must share a certificate; name a Secret, or use --tls-cert-file',
    );
  }
  return {
    ...given,
    waiterImage: given.waiterImage ?? `podtender:${VERSION}`,
    waiterAddress: given.waiterAddress ?? `podtender-migrations.${given.ownNamespace}.svc:5000`,
  };
});

export type Settings = Parsed<typeof settings>;
