// Why a Service has nowhere to send its calls.
import { hasEnded, stringMap } from '@podtender/contracts';
import { parseSelector, PODS, selectorText, type Labels } from '@podtender/kube';
import * as z from 'zod';
import { finalizerCauses } from './causes/terminating.ts';
import { explanation, inside, merged, type Explanation } from './explanation.ts';
import { command, counted, listed, type Finding, type Found, type Sources } from './finding.ts';
import { TYPES } from './kinds.ts';
import {
  anyObjectSchema,
  isReady,
  metadataSchema,
  podSchema,
  readySince,
  workloadSchema,
  type Pod,
} from './objects.ts';
import { explainPod } from './pods.ts';
import { fewAtATime } from './reader.ts';
import { countsOf } from './suspects.ts';
import { explainWorkload } from './workloads.ts';

export const serviceSchema = z.object({
  metadata: metadataSchema,
  spec: z.object({
    type: z.string().optional(),
    clusterIP: z.string().optional(),
    selector: stringMap.default({}),
    ports: z
      .array(z.object({ port: z.number(), targetPort: z.union([z.number(), z.string()]).optional() }))
      .default([]),
  }),
  status: z.object({ loadBalancer: z.object({ ingress: z.array(z.unknown()).optional() }).optional() }).prefault({}),
});
export type Service = z.infer<typeof serviceSchema>;

export interface Endpoints {
  /** Why calls to it fail. Empty when they should work, or when that cannot be told. */
  findings: Finding[];
  state: string;
  /** The Service has no pods on purpose, which is a fault only for a caller. */
  isIdle?: boolean;
  /** When its first pod became ready, in milliseconds since 1970. */
  readySince?: number;
}

const MAX_SUGGESTED = 3;
/** How many unready pods are explained, since they mostly share one cause. */
const MAX_PODS = 20;

const labelText = (labels: Labels): string =>
  Object.entries(labels)
    .map((pair) => pair.join('='))
    .join();

function finding({ metadata }: Service, found: Found): Finding {
  return { concerns: 'kubernetes', next: [], since: metadata.creationTimestamp ?? undefined, ...found };
}

/** The values that the namespace's pods have for the selector's keys, to suggest in the remedy. */
async function otherLabels({ metadata, spec }: Service, { reader }: Sources): Promise<string[]> {
  const keys = Object.keys(spec.selector);
  const listing = { namespace: metadata.namespace, labelSelector: keys[0] };
  const pods = await reader.listIfAllowed(PODS, anyObjectSchema, listing);
  const ofPod = (labels: Labels = {}): string =>
    labelText(Object.fromEntries(Object.entries(labels).filter(([key]) => keys.includes(key))));
  return [...new Set(pods.map((pod) => ofPod(pod.metadata.labels)))].slice(0, MAX_SUGGESTED);
}

const cronTemplateSchema = z.object({ spec: z.object({ jobTemplate: workloadSchema.pick({ spec: true }) }) });

async function withoutPods(service: Service, sources: Sources): Promise<Endpoints> {
  const { namespace, name } = service.metadata;
  const selects = parseSelector(selectorText({ matchLabels: service.spec.selector }));
  const idle = (state: string): Endpoints => {
    const next = ['Start its pods, or call another Service.'];
    const findings = [
      finding(service, { cause: 'service-no-pods', why: `Service ${name} has no pods: ${state}.`, next }),
    ];
    return { findings, state, isIdle: true };
  };
  for (const kind of ['deployment', 'statefulset', 'daemonset', 'job'] as const) {
    const [workload] = await sources.reader.listIfAllowed(TYPES[kind], workloadSchema, {
      namespace,
      keep: ({ spec }) => selects(spec.template?.metadata?.labels),
    });
    if (!workload) continue;
    const label = `${kind}/${workload.metadata.name}`;
    if (kind === 'job' || countsOf(kind, workload).wanted === 0) return idle(`${label} wants none now`);
    const why = `Service ${name} has no endpoints, since ${label} has no pods.`;
    const causes = inside(label, await explainWorkload(kind, workload, [], sources));
    const link = finding(service, { cause: 'service-no-endpoints', why, link: causes.length > 0, passing: true });
    return { findings: [link, ...causes], state: '' };
  }
  const cronJobs = await sources.reader.listIfAllowed(TYPES.cronjob, cronTemplateSchema, {
    namespace,
    keep: ({ spec }) => selects(spec.jobTemplate.spec.template?.metadata?.labels),
  });
  if (cronJobs.length > 0) return idle('its CronJob runs none now');
  const others = await otherLabels(service, sources);
  const why = `Service ${name} has no endpoints: its selector ${labelText(service.spec.selector)} matches no pod.`;
  const next = [
    `Correct its selector, or deploy its pods.${others.length > 0 ? ` Pods here have ${others.join('; ')}.` : ''}`,
  ];
  return { findings: [finding(service, { cause: 'service-no-pods', why, next, passing: true })], state: '' };
}

/**
 * Findings for mismatched ports. Containers need not declare port numbers, so that is unsure unless a call has failed.
 */
function wrongPorts(service: Service, pods: Pod[], call: Call | undefined): Found[] {
  const { name } = service.metadata;
  const { ports, clusterIP } = service.spec;
  // The callers of a headless Service reach its pods on any port.
  if (clusterIP === 'None' || ports.length === 0) return [];
  const called = call?.port === undefined ? ports : ports.filter(({ port }) => port === call.port);
  if (called.length === 0) {
    const why = `Service ${name} has no port ${call?.port ?? ''}, only ${listed(ports.map(({ port }) => `${port}`))}.`;
    return [{ cause: 'service-port', why, next: ['Call one of those, or add that port to the Service.'] }];
  }
  const declared = pods.flatMap(({ spec }) =>
    [...spec.initContainers, ...spec.containers].flatMap((each) => each.ports ?? []),
  );
  const wrong = called.filter(({ port, targetPort = port }) =>
    typeof targetPort === 'string'
      ? !declared.some((each) => each.name === targetPort)
      : declared.length > 0 && !declared.some((each) => each.containerPort === targetPort),
  );
  const names = [...new Set(declared.map((each) => `${each.containerPort}${each.name ? ` (${each.name})` : ''}`))];
  return wrong.slice(0, 1).map(({ port, targetPort = port }) => {
    const isSure = wrong.length === called.length && (call !== undefined || typeof targetPort === 'string');
    const why = `Service ${name} sends its port ${port} to ${targetPort}, but its pods declare ${names.length > 0 ? `only ${listed(names)}` : 'no port'}.`;
    const next = ["Correct its targetPort, or the container's ports."];
    return { cause: 'service-port', why, next, ...(!isSure && { unsure: true, passing: true, since: undefined }) };
  });
}

/** A call that has failed. */
export interface Call {
  port: number | undefined;
}

export async function endpointsOf(service: Service, sources: Sources, call?: Call): Promise<Endpoints> {
  const { metadata, spec } = service;
  if (spec.type === 'ExternalName') return { findings: [], state: 'it is another name for a host' };
  if (Object.keys(spec.selector).length === 0)
    return { findings: [], state: 'it has no selector, so something else keeps its endpoints' };
  const pods = await sources.reader.list(PODS, podSchema, {
    namespace: metadata.namespace,
    labelSelector: selectorText({ matchLabels: spec.selector }),
    keep: (pod) => !hasEnded(pod) && !pod.metadata.deletionTimestamp,
  });
  if (pods.length === 0) return withoutPods(service, sources);
  const ready = pods.filter(isReady);
  const state = `${ready.length} of its ${counted(pods.length, 'pod')} ${ready.length === 1 ? 'is' : 'are'} ready`;
  if (ready.length > 0) {
    const findings = wrongPorts(service, ready, call).map((found) => finding(service, found));
    return { findings, state, readySince: Math.min(...ready.map(readySince)) };
  }
  const causes = merged(await fewAtATime(pods.slice(0, MAX_PODS), (pod) => explainPod(pod, sources)));
  const why = `Service ${metadata.name} has no endpoints, since none of its pods is ready.`;
  const link = finding(service, { cause: 'service-no-endpoints', why, link: causes.length > 0, passing: true });
  const label = `the pods of Service ${metadata.name}`;
  return {
    findings: [{ ...link, since: undefined }, ...inside(label, { uid: metadata.uid, findings: causes })],
    state,
  };
}

function withoutAddress(service: Service): Finding[] {
  const { metadata, spec, status } = service;
  if (spec.type !== 'LoadBalancer' || status.loadBalancer?.ingress?.length) return [];
  const why = `Service ${metadata.name} is of the type LoadBalancer, and has no address yet.`;
  const next = [
    "A cloud's controller, or one such as MetalLB, has to give it one. Its Events say why it has not:",
    command('kubectl', 'describe', 'service', '-n', metadata.namespace, metadata.name),
  ];
  // A cloud may take several minutes to assign an address.
  const notBefore = Date.parse(metadata.creationTimestamp ?? '') + 600_000;
  return [finding(service, { cause: 'load-balancer-pending', why, next, passing: true, notBefore })];
}

export async function explainService(service: Service, sources: Sources): Promise<Explanation> {
  const { findings, state, isIdle } = await endpointsOf(service, sources);
  const all = [
    ...(await finalizerCauses('service', service.metadata, sources)),
    ...(isIdle ? [] : findings),
    ...withoutAddress(service),
  ];
  return explanation('service', service.metadata, { findings: all, state }, sources.now);
}
