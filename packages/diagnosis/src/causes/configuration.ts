// A Secret, a ConfigMap or a key that a pod needs and that is not there.
import { command, kubectl, patch, type Finding } from '../finding.ts';
import type { Pod } from '../objects.ts';

type Type = 'secret' | 'configmap';

type Missing = Pick<Finding, 'next' | 'root'>;

const PLACEHOLDER = 'CHANGE_ME';

function keysOf({ spec }: Pod, type: Type, name: string): string[] {
  const variables = [...spec.initContainers, ...spec.containers].flatMap(({ env = [] }) =>
    env.flatMap(({ valueFrom }) => (type === 'secret' ? valueFrom?.secretKeyRef : valueFrom?.configMapKeyRef) ?? []),
  );
  const files = spec.volumes.flatMap(({ secret, configMap }) => {
    const source = type === 'secret' ? secret && { ...secret, name: secret.secretName } : configMap;
    return source?.name === name ? (source.items ?? []) : [];
  });
  return [...new Set([...variables.filter((each) => each.name === name), ...files].map(({ key }) => key))];
}

function addKey(type: Type, namespace: string, name: string, key: string): Missing {
  const change = { [type === 'secret' ? 'stringData' : 'data']: { [key]: PLACEHOLDER } };
  const next = [`Add the key, with its value in place of ${PLACEHOLDER}:`, patch(type, { namespace, name }, change)];
  return { next, root: `${type} ${name} ${key}` };
}

/** For the Secret with NATS's certificate, which the chart leaves empty. */
function filledByPodtender(namespace: string, name: string): Missing {
  const next = [
    "podtender fills this Secret itself, in its watcher's init container nats-prepare. If this lasts, see what holds up that pod:",
    command('podtender', 'explain', '-n', namespace),
  ];
  return { next, root: `secret ${name}` };
}

function forKey(message: string, pod: Pod): Missing | undefined {
  const [, key, holder, name = ''] = /couldn't find key (\S+) in (Secret|ConfigMap) [^/]+\/(\S+)/.exec(message) ?? [];
  if (!key) return forVolumeKey(message, pod);
  return addKey(holder === 'Secret' ? 'secret' : 'configmap', pod.metadata.namespace, name, key);
}

function forVolumeKey(message: string, { metadata: { namespace, labels }, spec }: Pod): Missing | undefined {
  const [, volume, item] =
    /volume "([^"]+)".* references non-existent (?:secret|config) key: (\S+)/.exec(message) ?? [];
  const { secret, configMap } = spec.volumes.find((each) => each.name === volume) ?? {};
  const source = secret?.secretName ?? configMap?.name;
  const isOurs = labels?.['app.kubernetes.io/name'] === 'podtender';
  if (item && isOurs && source?.endsWith('-nats-tls')) return filledByPodtender(namespace, source);
  return item && source ? addKey(secret ? 'secret' : 'configmap', namespace, source, item) : undefined;
}

/** The remedy for a missing Secret, ConfigMap or key; undefined if the kubelet's message is about something else. */
export function missingConfiguration(message: string, pod: Pod): Missing | undefined {
  const [, word, name] = /(secret|configmap) "([^"]+)" not found/.exec(message) ?? [];
  if (!name) return forKey(message, pod);
  const keys = keysOf(pod, word === 'secret' ? 'secret' : 'configmap', name);
  const literals = (keys.length > 0 ? keys : ['KEY']).map((each) => `--from-literal=${each}=${PLACEHOLDER}`);
  const named = { namespace: pod.metadata.namespace, name };
  const next = [
    `Correct the name in the pod's template, or create it, with ${keys.length > 0 ? 'the values' : 'your keys and values'} in place of ${PLACEHOLDER}:`,
    word === 'secret'
      ? kubectl('create secret', 'generic', named, ...literals)
      : kubectl('create', 'configmap', named, ...literals),
  ];
  return { next, root: `${word ?? ''} ${name}` };
}
