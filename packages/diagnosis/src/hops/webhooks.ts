// The admission webhooks that block a request because their Service is down.
import { splitResource } from '@podtender/contracts';
import { labelSelectorSchema, NAMESPACES, parseSelector, selectorText, SERVICES, type Labels } from '@podtender/kube';
import * as z from 'zod';
import { rootOf } from '../explanation.ts';
import { command, kubectl, type ApiRequest, type Finding, type Sources } from '../finding.ts';
import { anyObjectSchema, metadataSchema } from '../objects.ts';
import { oncePerReader, seen, UNSEEN } from '../reader.ts';
import { endpointsOf, serviceSchema } from '../services.ts';

const words = z.array(z.string()).default([]);
const webhookSchema = z.object({
  name: z.string(),
  failurePolicy: z.string().optional(),
  clientConfig: z.object({ service: z.object({ namespace: z.string(), name: z.string() }).optional() }),
  rules: z.array(z.object({ operations: words, apiGroups: words, resources: words })).default([]),
  namespaceSelector: labelSelectorSchema.default({}),
  objectSelector: labelSelectorSchema.default({}),
  matchConditions: z.array(z.unknown()).default([]),
});
const configurationSchema = z.object({ metadata: metadataSchema, webhooks: z.array(webhookSchema).default([]) });
type Webhook = z.infer<typeof webhookSchema> & { type: string; configuration: string };

/** The webhooks that fail closed. */
const webhooksOf = oncePerReader(async (reader): Promise<Webhook[]> => {
  const lists = ['mutatingwebhookconfiguration', 'validatingwebhookconfiguration'].map(async (type) => {
    const resource = { apiVersion: 'admissionregistration.k8s.io/v1', plural: `${type}s` };
    const all = await reader.listIfAllowed(resource, configurationSchema, { namespace: undefined });
    return all.flatMap(({ metadata, webhooks }) =>
      webhooks.map((each) => ({ ...each, type, configuration: metadata.name })),
    );
  });
  return (await Promise.all(lists)).flat().filter(({ failurePolicy }) => failurePolicy !== 'Ignore');
});

function takes({ rules, objectSelector }: Webhook, { operation, resource, labels }: ApiRequest): boolean {
  const [whole = '', subresource] = resource.split('/');
  const { plural, group } = splitResource(whole);
  const spellings = subresource ? [`${plural}/${subresource}`, `*/${subresource}`] : [plural, '*'];
  const hasAny = (list: string[], ...wanted: string[]): boolean => wanted.some((each) => list.includes(each));
  return (
    parseSelector(selectorText(objectSelector))(labels) &&
    rules.some(
      (rule) =>
        hasAny(rule.operations, operation, '*') &&
        hasAny(rule.apiGroups, group, '*') &&
        hasAny(rule.resources, ...spellings, `${plural}/*`, '*/*'),
    )
  );
}

/** Why the webhook's Service is down. Undefined when it has endpoints, or its state is unknown. */
async function whyDown({ clientConfig: { service: named } }: Webhook, sources: Sources): Promise<string | undefined> {
  const service = named && (await sources.reader.get(SERVICES, serviceSchema, named));
  if (!named || service === UNSEEN) return undefined;
  const label = `its Service ${named.namespace}/${named.name}`;
  if (!service) return `${label} does not exist.`;
  const endpoints = seen(await sources.reader.attempt('pods', () => endpointsOf(service, sources)));
  const root = endpoints && rootOf(endpoints.findings, sources.now);
  if (!root || endpoints.readySince !== undefined) return undefined;
  return `${label} has no endpoints. ${root.why.replace(/^Service \S+ has no \w+: (.)/, (_, first: string) => first.toUpperCase())}`;
}

async function findingFor(webhook: Webhook, held: string, sources: Sources): Promise<Finding[]> {
  const down = await whyDown(webhook, sources);
  const { namespace = '', name = '' } = webhook.clientConfig.service ?? {};
  if (!down) return [];
  const next = [
    'Bring its pods back:',
    command('podtender', 'explain', '-n', namespace, `service/${name}`),
    'If its owner is gone for good, delete its configuration, which turns off everything that it enforces:',
    kubectl('delete', webhook.type, { name: webhook.configuration }),
  ];
  const why = `The webhook ${webhook.name} must approve ${held}, and ${down}`;
  return [{ cause: 'webhook-unavailable', concerns: 'kubernetes', why, next, root: `webhook ${webhook.name}` }];
}

/** For a refusal that names the webhook which the API server could not call. */
export async function namedWebhookCauses(refusal: string, sources: Sources): Promise<Finding[]> {
  const [, name] = /failed calling webhook \\?"([^"\\]+)/.exec(refusal) ?? [];
  const webhook = name && (await webhooksOf(sources.reader)).find((each) => each.name === name);
  return webhook ? findingFor(webhook, 'that request', sources) : [];
}

async function labelsOf(namespace: string, { reader }: Sources): Promise<Labels> {
  const found = seen(await reader.get(NAMESPACES, anyObjectSchema, { name: namespace }));
  return found?.metadata.labels ?? { 'kubernetes.io/metadata.name': namespace };
}

/** Finds webhooks that are down and intercept these requests, whose failure no Event or condition reports. */
export async function webhookCauses(requests: ApiRequest[], namespace: string, sources: Sources): Promise<Finding[]> {
  const found = (await webhooksOf(sources.reader)).map(async (webhook) => {
    const request = requests.find((each) => takes(webhook, each));
    const selects = parseSelector(selectorText(webhook.namespaceSelector));
    if (!request || (namespace && !selects(await labelsOf(namespace, sources)))) return [];
    const findings = await findingFor(webhook, `each ${request.operation} of ${request.resource}`, sources);
    // Its matchConditions may leave this request out, and only the API server can evaluate them.
    const doubt = webhook.matchConditions.length > 0 && { unsure: true, passing: true };
    return findings.map((finding) => ({ ...finding, ...doubt }));
  });
  return (await Promise.all(found)).flat();
}
