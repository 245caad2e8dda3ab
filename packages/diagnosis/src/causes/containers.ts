// What blocks a pod that has been scheduled.
import { SET_UP_FAILED, whyContainerWaits, whyNotStarted } from '@podtender/kube';
import { WAITER_PREFIX } from '@podtender/migrations';
import { restartsAfter } from '@podtender/sidecars';
import type { Found, Sources } from '../finding.ts';
import { conditionOf, containerOf, isAbout, quoted, statusesOf, type ContainerStatus, type Pod } from '../objects.ts';
import { deadlineOf, DEFAULT_DEADLINE_MS, LONG_STUCK_AFTER_MS } from '../stuck-after.ts';
import { missingConfiguration } from './configuration.ts';
import { crashLoop, logOf } from './crashes.ts';
import { pullFailure } from './images.ts';
import { allowedMs, reportOn } from './probes.ts';

const FINAL_REMEDIES = new Map([
  ['InvalidImageName', "Correct the image's name."],
  ['ErrImageNeverPull', 'Load the image on the node, or change imagePullPolicy.'],
]);

async function waiting(pod: Pod, status: ContainerStatus, sources: Sources): Promise<Found | undefined> {
  const obstacle = whyContainerWaits(status);
  if (!obstacle) return undefined;
  const { cause, container, reason, message, isPull } = obstacle;
  const found = { cause, ...(container.startsWith(WAITER_PREFIX) && { concerns: 'podtender' as const }) };
  if (isPull) return { ...found, ...(await pullFailure(pod, container, message, sources)) };
  // A hook's failure quotes its command and what that printed.
  const isOutput = reason.endsWith('HookError') && !sources.quotesOutput;
  const why = `Container ${container}: ${isOutput ? reason : quoted({ reason, message })}`;
  const remedy = FINAL_REMEDIES.get(reason);
  if (remedy) return { ...found, why, next: [remedy], final: true };
  return { ...found, why, next: ["Correct that in the pod's template."], ...missingConfiguration(message, pod) };
}

async function failing(pod: Pod, status: ContainerStatus, sources: Sources): Promise<Found | undefined> {
  const container = containerOf(pod, status.name);
  const exitCode = status.state?.terminated?.exitCode;
  const isStep = pod.spec.initContainers.some(({ name, restartPolicy }) => name === status.name && !restartPolicy);
  if (container && exitCode !== undefined && (isStep ? exitCode === 0 : !restartsAfter(pod, container, exitCode)))
    return undefined;
  return (await crashLoop(pod, status, sources)) ?? waiting(pod, status, sources);
}

/**
 * Detects a hanging postStart hook, during which the kubelet neither starts the next container nor updates statuses.
 */
async function inPostStart(pod: Pod, { reader }: Sources): Promise<Found | undefined> {
  const unstarted = statusesOf(pod).filter(({ state }) => state?.waiting);
  const hooked = unstarted.filter(({ name }) => containerOf(pod, name)?.lifecycle?.postStart).map(({ name }) => name);
  if (hooked.length === 0) return undefined;
  const events = await reader.events(pod.metadata);
  const started = events.findLast(({ reason }) => reason === 'Started');
  // With no Events, assume the hook: Events expire after an hour, and any other trouble would have produced new ones.
  const name = events.length === 0 ? hooked[0] : hooked.find((each) => started && isAbout(started, each));
  if (!name) return undefined;
  const why = `The postStart hook of container ${name} has not returned, so the containers after it are not started.`;
  const next = [
    'Fix what the hook waits for, or give it a time limit. It may wait for a container that comes after it.',
  ];
  return { cause: 'post-start-hangs', why, next, passing: true };
}

const createdAt = ({ metadata }: Pod): number => Date.parse(metadata.creationTimestamp ?? '') || 0;

/** Explains a running container that has not passed its startup or readiness probe. `opening` begins the message. */
async function failsProbe(
  pod: Pod,
  { name, state, started }: ContainerStatus,
  opening: string,
  sources: Sources,
): Promise<Omit<Found, 'cause'>> {
  const container = containerOf(pod, name) ?? { name };
  const kind = container.startupProbe && !started ? 'startup' : 'readiness';
  const [probe, report] = [container[`${kind}Probe`], await reportOn(pod, container, kind, sources)];
  const found = { why: `${opening}.`, passing: true, logOf: logOf(pod, name) };
  if (!probe || !report) return found;
  const deadline = (await deadlineOf(pod, sources)) ?? 0;
  // Every Deployment has a deadline by default, so only a longer one shows that a slow start is expected.
  const byWorkload = deadline > DEFAULT_DEADLINE_MS && !report.isWrong ? createdAt(pod) + deadline : 0;
  const byProbe = Date.parse(state?.running?.startedAt ?? '') + allowedMs(probe) || 0;
  const verb = report.failedAt === undefined ? 'has not passed yet' : 'fails';
  const why = `${opening}: its ${report.name} ${verb}. ${report.detail}`.trim();
  const next = [report.isWrong ? 'Correct the probe.' : 'Fix what its log shows, or correct the probe.'];
  return { ...found, why, summary: why, next, notBefore: Math.max(byWorkload, byProbe) };
}

async function inInitContainer(
  pod: Pod,
  status: ContainerStatus,
  isSidecar: boolean,
  sources: Sources,
): Promise<Found> {
  const { name } = status;
  const found = { cause: 'starting' as const, next: ['Its log says what it waits for.'] };
  if (isSidecar)
    return { ...found, ...(await failsProbe(pod, status, `Sidecar ${name} has not finished starting`, sources)) };
  const notBefore = createdAt(pod) + ((await deadlineOf(pod, sources)) ?? LONG_STUCK_AFTER_MS);
  const why = `Init container ${name} has not ended.`;
  return { ...found, why, passing: true, unsure: true, notBefore, logOf: logOf(pod, name) };
}

function setUpFailure(pod: Pod, failure: { reason: string; message: string }): Found {
  const part = /Sand|Network/.test(failure.reason)
    ? 'the network plugin or the container runtime'
    : "that volume, or its driver's pod";
  const next = [`Fix ${part} on node ${pod.spec.nodeName ?? ''}.`];
  return { cause: 'set-up-failed', why: quoted(failure), next, ...missingConfiguration(failure.message, pod) };
}

async function onNode(pod: Pod, sources: Sources): Promise<Found> {
  const { metadata, spec, status } = pod;
  const hasWarning = await sources.reader.warning(metadata, SET_UP_FAILED);
  const failure = hasWarning && whyNotStarted(pod, await sources.reader.events(metadata));
  if (failure?.cause === 'set-up-failed') return setUpFailure(pod, failure);
  // Container statuses show that the kubelet has begun, and may be pulling a large image.
  const mayPull = status.containerStatuses.length > 0;
  return {
    cause: 'starting',
    why: `Node ${spec.nodeName ?? ''} has not started its containers yet.`,
    next: ['It may be pulling their images.'],
    passing: true,
    ...(mayPull
      ? { unsure: true, notBefore: createdAt(pod) + ((await deadlineOf(pod, sources)) ?? DEFAULT_DEADLINE_MS) }
      : { needs: [{ operation: 'UPDATE', resource: 'pods/status', labels: metadata.labels }] }),
  };
}

async function starting(pod: Pod, sources: Sources): Promise<Found> {
  const hook = await inPostStart(pod, sources);
  if (hook) return hook;
  const obstacle = whyNotStarted(pod);
  if (obstacle?.cause !== 'starting') return onNode(pod, sources);
  const status = statusesOf(pod).find(({ name }) => name === obstacle.container) ?? { name: obstacle.container };
  return inInitContainer(pod, status, obstacle.isSidecar, sources);
}

async function notReady(pod: Pod, sources: Sources): Promise<Found[]> {
  const condition = conditionOf(pod.status.conditions, 'Ready', 'False');
  if (!condition) return [];
  const found = { cause: 'not-ready' as const, passing: true, since: condition.lastTransitionTime ?? undefined };
  const unready = statusesOf(pod).find(({ ready, state }) => !ready && state?.running);
  if (!unready) {
    const next = ["The controller that serves that readiness gate, often a load balancer's, has to set it."];
    return condition.reason === 'ReadinessGatesNotReady' ? [{ ...found, why: quoted(condition), next }] : [];
  }
  return [{ ...found, ...(await failsProbe(pod, unready, `Container ${unready.name} is not ready`, sources)) }];
}

export async function containerCauses(pod: Pod, sources: Sources): Promise<Found[]> {
  const failures = (await Promise.all(statusesOf(pod).map((each) => failing(pod, each, sources)))).flatMap(
    (each) => each ?? [],
  );
  if (failures.some(({ passing }) => !passing)) return failures;
  return [
    ...failures,
    ...(pod.status.phase === 'Pending' ? [await starting(pod, sources)] : await notReady(pod, sources)),
  ];
}
