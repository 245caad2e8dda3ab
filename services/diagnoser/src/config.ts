import {
  commonSettings,
  defineSettings,
  duration,
  integer,
  leaderSettings,
  listOf,
  namespaceName,
  optionalSetting,
  parsed,
  setting,
  type Parsed,
} from '@podtender/runtime/settings';
import { policyOf, policySettings } from '@podtender/sidecars';

const url = parsed('a URL such as http://alertmanager.monitoring:9093', (text) =>
  /^https?:\/\/[^/]/i.test(text) && URL.canParse(text) ? text : undefined,
);
const label = parsed('name=value, such as cluster=prod', (text) => (/^[a-zA-Z_]\w*=./.test(text) ? text : undefined));

export const settings = defineSettings({
  ...commonSettings,
  alertmanagerUrl: optionalSetting(listOf(url), {
    help: 'Alertmanager, as http://[user:password@]host:9093. Commas separate its replicas, each of which gets every alert.',
    secret: true,
  }),
  webhookUrl: optionalSetting(url, {
    help: 'Gets a CloudEvent when an incident opens, and when it is resolved.',
    secret: true,
  }),
  alertLabels: setting(listOf(label), {
    fallback: '',
    help: 'Further labels of every alert, such as `cluster=prod,severity=critical`.',
  }),
  namespaces: setting(listOf(namespaceName), {
    fallback: '',
    help: 'Look only in these namespaces, and at no node or volume.',
  }),
  scanInterval: duration('15s', 'The shortest pause between two reads of a workload that keeps changing.'),
  openAfter: duration('1m', 'How long something must have been stuck before it is an incident.', 0),
  resolveAfter: duration('30s', 'How long its cause must have been gone before it is resolved.', 0),
  alertInterval: duration('1m', 'How often each open incident is resent to Alertmanager.'),
  maxIncidents: integer(
    5000,
    'Open incidents. Further ones wait for room. A sink that is down is kept as many resolved ones.',
    {
      max: 10_000,
    },
  ),
  ...policySettings,
  leaseDuration: leaderSettings.leaseDuration,
}).transform((given) => ({ ...given, policy: policyOf(given) }));

export type Settings = Parsed<typeof settings>;
