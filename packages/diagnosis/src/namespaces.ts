// Why a namespace stays Terminating.
import { claimSchema } from '@podtender/contracts';
import { PODS, PVCS } from '@podtender/kube';
import * as z from 'zod';
import { finalizerCauses } from './causes/terminating.ts';
import { explanation, merged, type Explanation } from './explanation.ts';
import { kubectl, type Finding, type Sources } from './finding.ts';
import { anyObjectSchema, conditionOf, conditionsSchema, metadataSchema, podSchema, quoted } from './objects.ts';
import { explainClaim, explainPod } from './pods.ts';
import { fewAtATime } from './reader.ts';

export const namespaceSchema = z.object({
  metadata: metadataSchema,
  status: z.object({ conditions: conditionsSchema }).prefault({}),
});
type Namespace = z.infer<typeof namespaceSchema>;

const API_SERVICES = { apiVersion: 'apiregistration.k8s.io/v1', plural: 'apiservices' };
const apiServiceSchema = z.object({
  metadata: metadataSchema,
  spec: z.object({ service: z.object({ namespace: z.string(), name: z.string() }).nullish() }),
  status: z.object({ conditions: conditionsSchema }).prefault({}),
});

/** How many objects of each resource are explained. A namespace may hold thousands, mostly blocked for one reason. */
const MAX_OBJECTS = 20;

/** APIServices that are down block the deletion, since the namespace controller must query every API. */
async function unavailableApis({ reader }: Sources): Promise<Finding[]> {
  const all = await reader.listIfAllowed(API_SERVICES, apiServiceSchema, { namespace: undefined });
  return all.flatMap(({ metadata, spec: { service }, status }) => {
    const down = conditionOf(status.conditions, 'Available', 'False');
    if (!down) return [];
    const next = [
      `Bring back the pods behind the Service ${service?.namespace ?? ''}/${service?.name ?? ''}. If its owner is gone for good, delete it; that API is then lost to the whole cluster, and what it stores is not cleaned up:`,
      kubectl('delete', 'apiservice', metadata),
    ];
    return {
      cause: 'api-unavailable',
      concerns: 'kubernetes',
      why: `The APIService ${metadata.name} is down: ${quoted(down)}`,
      next,
    };
  });
}

async function remaining(resource: string, namespace: string, sources: Sources): Promise<Finding[]> {
  const { reader } = sources;
  if (resource === 'pods') {
    const pods = (await reader.listIfAllowed(PODS, podSchema, { namespace })).slice(0, MAX_OBJECTS);
    return merged(await fewAtATime(pods, (pod) => explainPod(pod, sources)));
  }
  if (resource === 'persistentvolumeclaims') {
    const claims = (await reader.listIfAllowed(PVCS, claimSchema, { namespace })).slice(0, MAX_OBJECTS);
    // Findings about the claims' pods are already reported under `pods`.
    return (await fewAtATime(claims, (claim) => explainClaim(claim, sources))).flatMap(({ findings }) =>
      findings.filter(({ pods }) => !pods),
    );
  }
  const type = await reader.typeOf(resource);
  const objects = type ? await reader.listIfAllowed(type, anyObjectSchema, { namespace }) : [];
  return (
    await fewAtATime(objects.slice(0, MAX_OBJECTS), ({ metadata }) => finalizerCauses(resource, metadata, sources))
  ).flat();
}

async function holds({ metadata, status: { conditions } }: Namespace, sources: Sources): Promise<Finding[]> {
  const troubles = conditions.filter(({ status }) => status === 'True');
  const left = conditionOf(conditions, 'NamespaceContentRemaining', 'True')?.message ?? '';
  const resources = [...left.matchAll(/(\S+?)\.? has \d+ resource/g)].map(([, resource = '']) => resource);
  const found = [
    ...(troubles.some(({ type }) => /Discovery|ContentFailure/.test(type)) ? await unavailableApis(sources) : []),
    ...(await fewAtATime(resources, (resource) => remaining(resource, metadata.name, sources))).flat(),
    ...(await finalizerCauses('namespace', metadata, sources)),
  ];
  const since = metadata.deletionTimestamp;
  if (found.length > 0) return found.map((finding) => ({ since, ...finding }));
  const why = ['It is being deleted.', ...troubles.map(({ message }) => message)].join(' ');
  const next = troubles.length > 0 ? ['Fix that, or the controller that has to remove those finalizers.'] : [];
  return [{ cause: 'terminating', concerns: 'kubernetes', why, next, since, passing: true }];
}

export async function explainNamespace(namespace: Namespace, sources: Sources): Promise<Explanation> {
  const { metadata } = namespace;
  const findings = metadata.deletionTimestamp ? await holds(namespace, sources) : [];
  const state = `it is active. For what is stuck in it: podtender explain -n ${metadata.name}`;
  return explanation('namespace', metadata, { findings, state }, sources.now);
}
