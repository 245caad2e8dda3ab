// The chart's schema, from the shape of values.yaml and from the services' settings.
import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { valuesKeyOf } from '../support/values-key.ts';
import { COMMON, OWN } from './configs.ts';

const DEFAULT_VALUES = parse(readFileSync('deploy/chart/values.yaml', 'utf8'));

/** The chart sets these itself, from other values. */
const SET_BY_CHART =
  /^(kubeconfig|context|ownNamespace|nats(?!Timeout).*|httpPort|services|resources|\w+File|namespaces|streamReplicas|azure(?:Secret|Credential|\w+Id|ClientSecret|ResourceGroup|Location|Cloud)|webhookName|webhookPort|waiterPort|waitWith|waiterImage|certSecret|certHost|useHolderPod)$/;

const strict = (properties, required) => ({ type: 'object', additionalProperties: false, properties, required });
const listOf = (items) => ({ type: 'array', items });
const text = { type: 'string' };
const texts = { type: 'object', additionalProperties: text };
const name = { type: 'string', pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$' };

function settingsOf(service) {
  const settings = [...COMMON, ...OWN[service]].filter(({ key }) => !SET_BY_CHART.test(key));
  return strict(
    Object.fromEntries(
      settings.map(({ key, help }) => [key, { description: help, type: ['string', 'integer', 'boolean'] }]),
    ),
  );
}

/** What the defaults cannot show, by the end of a value's path. */
const SPECIAL = {
  ...Object.fromEntries(Object.keys(OWN).map((service) => [`.${valuesKeyOf(service)}.settings`, settingsOf(service)])),
  '.resources': strict({ requests: { type: 'object' }, limits: { type: 'object' }, claims: { type: 'array' } }),
  '.podSecurityContext': { type: 'object' },
  '.labels': texts,
  '.podLabels': texts,
  '.podAnnotations': texts,
  '.serviceAccountAnnotations': texts,
  '.nodeSelector': texts,
  '.maxUnavailable': { type: ['integer', 'string'] },
  '.pullPolicy': { enum: ['Always', 'IfNotPresent', 'Never'] },
  '.digest': { type: 'string', pattern: '^(sha256:[0-9a-f]{64})?$' },
  '.imagePullSecrets': listOf(strict({ name: text }, ['name'])),
  '.extraEnv': listOf(strict({ name: text, value: text, valueFrom: { type: 'object' } }, ['name'])),
  '.namespaces': { ...listOf(name), uniqueItems: true },
  '.excludeNamespaces': listOf(name),
  '.mode': { enum: ['separate', 'compact'] },
  '.waitWith': { enum: ['init-container', 'scheduling-gate'] },
  '.timeoutSeconds': { type: 'integer', minimum: 1, maximum: 30 },
  '.nats.replicas': { enum: [1, 3] },
  '.nats.users': listOf(strict({ name, consumers: listOf({ type: 'string', pattern: '^[A-Za-z0-9_-]+$' }) }, ['name'])),
  '.recovery.rules': listOf({
    ...strict({ name, label: text, annotation: text, queueLabel: text, queueAnnotation: text }, ['name']),
    anyOf: [{ required: ['label'] }, { required: ['annotation'] }],
  }),
  '.azure.credential': { enum: ['', 'workload-identity', 'managed-identity', 'client-secret'] },
  '.azure.cloud': { enum: ['public', 'china', 'usgov'] },
  '.storageClasses': listOf(
    strict(
      {
        name,
        default: { type: 'boolean' },
        parameters: texts,
        reclaimPolicy: { enum: ['Delete', 'Retain'] },
        volumeBindingMode: { enum: ['Immediate', 'WaitForFirstConsumer'] },
        mountOptions: listOf(text),
        allowVolumeExpansion: { type: 'boolean' },
      },
      ['name'],
    ),
  ),
  '.external.auth': { enum: ['password', 'creds'] },
  '.external.url': { type: 'string', pattern: '^[^@]*$' },
  '.extraResources': listOf(
    strict(
      {
        resource: { type: 'string', pattern: '^[A-Za-z][-.A-Za-z0-9]*$' },
        fields: listOf(text),
        annotations: listOf(text),
        labelSelector: text,
        fieldSelector: text,
        clusterScoped: { type: 'boolean' },
      },
      ['resource'],
    ),
  ),
};

function schemaOf(value, path) {
  const special = Object.keys(SPECIAL).find((end) => path.endsWith(end));
  if (special) return SPECIAL[special];
  if (Array.isArray(value)) return listOf({ type: 'object' });
  if (typeof value === 'number') return { type: 'integer', minimum: 0 };
  if (typeof value !== 'object' || Object.keys(value).length === 0) return { type: typeof value };
  return strict(
    Object.fromEntries(Object.entries(value).map(([key, child]) => [key, schemaOf(child, `${path}.${key}`)])),
  );
}

export function valuesSchema() {
  // Helm adds `global` when the chart is a dependency of another.
  return { $schema: 'http://json-schema.org/draft-07/schema#', ...schemaOf({ ...DEFAULT_VALUES, global: {} }, '') };
}
