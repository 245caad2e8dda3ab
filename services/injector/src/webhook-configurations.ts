// The chart owns the NAME-required configuration, except for its caBundle. It creates NAME-namespaces empty, and the
// injector fills that from NAME-required. So no field has two writers.
import { labelSelectorSchema, pathOf, unless, WEBHOOKS, type Kube } from '@podtender/kube';
import * as z from 'zod';

const NAMESPACE_LABEL = 'kubernetes.io/metadata.name';
/** The longest that a hanging injector can delay a pod in a namespace without a Migrator. */
const OPTIONAL_TIMEOUT_SECONDS = 2;

const webhookSchema = z.looseObject({
  name: z.string(),
  clientConfig: z.looseObject({
    caBundle: z.string().optional(),
    url: z.string().optional(),
    service: z.looseObject({}).optional(),
  }),
  namespaceSelector: labelSelectorSchema.optional(),
  matchConditions: z.array(z.object({ name: z.string(), expression: z.string() })).optional(),
});
type Webhook = z.infer<typeof webhookSchema>;

const configurationSchema = z.looseObject({
  metadata: z.looseObject({ name: z.string() }),
  webhooks: z.array(webhookSchema).optional(),
});
export type Configuration = z.infer<typeof configurationSchema>;

export function readConfiguration(kube: Kube, name: string): Promise<Configuration | undefined> {
  return kube.get(pathOf(WEBHOOKS, undefined, name), configurationSchema);
}

/** False if another replica was first. */
export async function writeConfiguration(kube: Kube, configuration: Configuration): Promise<boolean> {
  const path = pathOf(WEBHOOKS, undefined, configuration.metadata.name);
  return (await unless(kube.send({ method: 'PUT', path, body: configuration }), 409)) !== undefined;
}

export function bundlesOf(configuration: Configuration | undefined): string[] {
  return configuration?.webhooks?.map(({ clientConfig }) => atob(clientConfig.caBundle ?? '')) ?? [];
}

export function trusting(configuration: Configuration, bundle: string): Configuration {
  const webhooks = configuration.webhooks?.map((webhook) => ({
    ...webhook,
    clientConfig: { ...webhook.clientConfig, caBundle: btoa(bundle) },
  }));
  return { ...configuration, webhooks };
}

export const ROLLOUT_PATH = '/review-rollout-step';
const ROLLOUT_TIMEOUT_SECONDS = 5;

/** The users that Kubernetes' workload controllers act as. A person, an eviction and a deploy tool are never among them. */
const CONTROLLERS = [
  'system:kube-controller-manager',
  ...['deployment', 'statefulset', 'daemon-set'].map((name) => `system:serviceaccount:kube-system:${name}-controller`),
];

const observedIn = (object: string): string =>
  `(has(${object}.status.observedGeneration) ? ${object}.status.observedGeneration : 0)`;

/** An old pod's deletion, a ReplicaSet's scale-down, or a workload's first status for a new spec. */
const IS_ROLLOUT_STEP = [
  "request.operation == 'DELETE' ? has(oldObject.metadata.ownerReferences) && oldObject.metadata.ownerReferences.exists(owner, owner.kind in ['StatefulSet', 'DaemonSet'])",
  "request.resource.resource == 'replicasets' ? object.spec.replicas < oldObject.spec.replicas",
  `${observedIn('object')} != ${observedIn('oldObject')}`,
].join(' : ');

/** The webhook for rollout steps. It fails open, so without an injector rollouts proceed as usual. */
function rolloutWebhook(guarded: Webhook): Webhook {
  const { url, service, ...clientConfig } = guarded.clientConfig;
  const rule = (group: string, operation: string, ...resources: string[]): object => ({
    apiGroups: [group],
    apiVersions: ['v1'],
    operations: [operation],
    resources,
    scope: 'Namespaced',
  });
  return {
    ...guarded,
    name: 'rollouts.migrations.podtender.io',
    failurePolicy: 'Ignore',
    reinvocationPolicy: 'Never',
    timeoutSeconds: ROLLOUT_TIMEOUT_SECONDS,
    clientConfig: {
      ...clientConfig,
      ...(url ? { url: new URL(ROLLOUT_PATH, url).href } : { service: { ...service, path: ROLLOUT_PATH } }),
    },
    rules: [
      rule('', 'DELETE', 'pods'),
      rule('apps', 'UPDATE', 'replicasets', 'deployments/status', 'statefulsets/status', 'daemonsets/status'),
    ],
    matchConditions: [
      { name: 'by-a-controller', expression: `request.userInfo.username in ${JSON.stringify(CONTROLLERS)}` },
      { name: 'rollout-step', expression: IS_ROLLOUT_STEP },
    ],
  };
}

/** For pods that are not required: refused without an injector in the `guarded` namespaces, and admitted elsewhere. */
export function namespaceWebhooks({ webhooks: [required] = [] }: Configuration, guarded: string[]): Webhook[] {
  if (!required) return [];
  const matchConditions = required.matchConditions?.map(({ name, expression }) =>
    name === 'required' ? { name: 'not-required', expression: `!(${expression})` } : { name, expression },
  );
  const entry = (name: string, failurePolicy: string, operator: string): Webhook => {
    const listed = guarded.length > 0 ? [{ key: NAMESPACE_LABEL, operator, values: guarded.toSorted() }] : [];
    const matchExpressions = [...(required.namespaceSelector?.matchExpressions ?? []), ...listed];
    const namespaceSelector = {
      ...required.namespaceSelector,
      ...(matchExpressions.length > 0 && { matchExpressions }),
    };
    return {
      ...required,
      name: `${name}.migrations.podtender.io`,
      failurePolicy,
      namespaceSelector,
      ...(matchConditions && { matchConditions }),
    };
  };
  const elsewhere = { ...entry('elsewhere', 'Ignore', 'NotIn'), timeoutSeconds: OPTIONAL_TIMEOUT_SECONDS };
  const beside = entry('guarded', 'Fail', 'In');
  return guarded.length > 0 ? [beside, elsewhere, rolloutWebhook(beside)] : [elsewhere];
}
