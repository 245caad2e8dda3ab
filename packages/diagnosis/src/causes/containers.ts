// What holds a pod that has a node.
import { WAITER_PREFIX } from '@podtender/migrations';
import { restartsAfter } from '@podtender/sidecars';
import { listed, type Found, type Sources } from '../finding.ts';
import {
  conditionOf,
  containerOf,
  isAbout,
  quoted,
  statusesOf,
  type ContainerStatus,
  type KubeEvent,
  type Pod,
} from '../objects.ts';
import { remedyForMissing } from './configuration.ts';
import { allowedMs, answerOf, crashLoop, logOf } from './crashes.ts';

const STARTING = /^(ContainerCreating|PodInitializing)$/;
const SET_UP = /^Failed(Mount|AttachVolume|MapVolume|CreatePodSandBox)$|^NetworkNotReady$/;

function remedyForImage(answer: string, { spec }: Pod): string {
  const secrets = spec.imagePullSecrets.flatMap(({ name }) => name ?? []);
  if (/unauthorized|denied|forbidden|401|403|authoriz|auth credentials/i.test(answer))
    return secrets.length > 0
      ? `The registry refuses the login of ${listed(secrets)}, or has no such image. Correct that Secret, or the image's name.`
      : "The registry wants a login, or has no such image. Give the pod imagePullSecrets, or correct the image's name.";
  if (/no match for platform|no matching manifest/i.test(answer))
    return "The image is not built for this node's platform. Build it for that, or select other nodes.";
  if (/not found|manifest unknown/i.test(answer))
    return "The registry has no such image. Push it, or correct the image's name or tag.";
  return "The node cannot get an answer from the registry. Check the registry's name, and that the node can reach it.";
}

async function unpulled(pod: Pod, name: string, message: string, { reader }: Sources): Promise<Omit<Found, 'cause'>> {
  // While the kubelet backs off, an older one says only that.
  const events = /^Back-off pulling image "[^"]*"$/.test(message) ? await reader.events(pod.metadata) : [];
  const failure = events.findLast((event) => isAbout(event, name) && event.message.startsWith('Failed to pull'));
  const answer = (failure?.message ?? message).replace(/^Back-off pulling image "[^"]*": (ErrImagePull: )?/, '');
  return { why: `Container ${name}: its image cannot be pulled: ${answer}`, next: [remedyForImage(answer, pod)] };
}

const FINAL_REMEDIES = new Map([
  ['InvalidImageName', "Correct the image's name."],
  ['ErrImageNeverPull', 'Load the image on the node, or change imagePullPolicy.'],
]);

async function waiting(pod: Pod, { name, state }: ContainerStatus, sources: Sources): Promise<Found | undefined> {
  const { reason = '', message = '' } = state?.waiting ?? {};
  if (!reason || STARTING.test(reason)) return undefined;
  const found = {
    cause: 'container-waiting',
    ...(name.startsWith(WAITER_PREFIX) && { concerns: 'podtender' as const }),
  };
  if (/^(ErrImagePull|ImagePullBackOff)$/.test(reason))
    return { ...found, ...(await unpulled(pod, name, message, sources)) };
  // A hook's failure quotes its command and what that printed.
  const isOutput = reason.endsWith('HookError') && !sources.quotesOutput;
  const why = `Container ${name}: ${isOutput ? reason : quoted({ reason, message })}`;
  const remedy = FINAL_REMEDIES.get(reason);
  if (remedy) return { ...found, why, next: [remedy], final: true };
  return { ...found, why, next: remedyForMissing(message, pod) ?? ["Correct that in the pod's template."] };
}

async function failing(pod: Pod, status: ContainerStatus, sources: Sources): Promise<Found | undefined> {
  const container = containerOf(pod, status.name);
  const exitCode = status.state?.terminated?.exitCode;
  const isStep = pod.spec.initContainers.some(({ name, restartPolicy }) => name === status.name && !restartPolicy);
  if (container && exitCode !== undefined && (isStep ? exitCode === 0 : !restartsAfter(pod, container, exitCode)))
    return undefined;
  return (await crashLoop(pod, status, sources)) ?? waiting(pod, status, sources);
}

/** While such a hook runs, the kubelet neither starts the next container nor reports on any. */
async function inPostStart(pod: Pod, { reader }: Sources): Promise<Found | undefined> {
  const unstarted = statusesOf(pod).filter(({ state }) => state?.waiting);
  const hooked = unstarted.filter(({ name }) => containerOf(pod, name)?.lifecycle?.postStart).map(({ name }) => name);
  if (hooked.length === 0) return undefined;
  const events = await reader.events(pod.metadata);
  const started = events.findLast(({ reason }) => reason === 'Started');
  // Kubernetes forgets Events after an hour, and would repeat any other trouble.
  const name = events.length === 0 ? hooked[0] : hooked.find((each) => started && isAbout(started, each));
  if (!name) return undefined;
  const why = `The postStart hook of container ${name} has not returned, so the containers after it are not started.`;
  const next = [
    'Mend what the hook waits for, or give it a time limit. It may wait for a container that comes after it.',
  ];
  return { cause: 'post-start-hangs', why, next, passing: true };
}

/** A container is not late while its startup probe still allows it time. */
function lateSince(pod: Pod, { name, state, started }: ContainerStatus, { now }: Sources): Pick<Found, 'since'> {
  const probe = containerOf(pod, name)?.startupProbe;
  const isAllowed = probe && !started && now < Date.parse(state?.running?.startedAt ?? '') + allowedMs(probe);
  return isAllowed ? { since: undefined } : {};
}

/** The kubelet pulls images only once the volumes and the network are set up. */
async function lastingSetUpFailure({ metadata }: Pod, { reader }: Sources): Promise<KubeEvent | undefined> {
  const warning = await reader.warning(metadata, SET_UP);
  const steps = warning ? await reader.events(metadata) : [];
  const last = steps.findLast(({ reason }) => SET_UP.test(reason) || /^(Pulling|Pulled|Created)$/.test(reason));
  return last && !SET_UP.test(last.reason) ? undefined : warning;
}

async function starting(pod: Pod, sources: Sources): Promise<Found> {
  const { spec, status } = pod;
  const hook = await inPostStart(pod, sources);
  if (hook) return hook;
  const isSidecar = (name: string): boolean => containerOf(pod, name)?.restartPolicy === 'Always';
  const running = status.initContainerStatuses.findLast(
    ({ name, state, started }) => state?.running && !(started && isSidecar(name)),
  );
  if (running) {
    const why = isSidecar(running.name)
      ? `Sidecar ${running.name} has not finished starting.`
      : `Init container ${running.name} has not ended.`;
    return {
      cause: 'starting',
      why,
      next: ['Its log says what it waits for.'],
      passing: true,
      logOf: logOf(pod, running.name),
      ...lateSince(pod, running, sources),
    };
  }
  const warning = await lastingSetUpFailure(pod, sources);
  const node = spec.nodeName ?? '';
  if (!warning)
    return {
      cause: 'starting',
      why: `Node ${node} has not started its containers yet.`,
      next: ['It may be pulling their images.'],
      passing: true,
    };
  const part = /Sand|Network/.test(warning.reason)
    ? 'the network plugin or the container runtime'
    : "that volume, or its driver's pod";
  const next = remedyForMissing(warning.message, pod) ?? [`Mend ${part} on node ${node}.`];
  return { cause: 'set-up-failed', why: quoted(warning), next };
}

async function notReady(pod: Pod, sources: Sources): Promise<Found[]> {
  const condition = conditionOf(pod.status.conditions, 'Ready', 'False');
  if (!condition) return [];
  const found = { cause: 'not-ready', passing: true, since: condition.lastTransitionTime ?? undefined };
  const unready = statusesOf(pod).find(({ ready, state }) => !ready && state?.running);
  if (!unready) {
    const next = ["The controller that serves that readiness gate, often a load balancer's, has to set it."];
    return condition.reason === 'ReadinessGatesNotReady' ? [{ ...found, why: quoted(condition), next }] : [];
  }
  const { name } = unready;
  const failure = await sources.reader.warning(pod.metadata, /^Unhealthy$/, name);
  const why = failure
    ? `Container ${name} is not ready: ${answerOf(failure, containerOf(pod, name), sources)}`
    : quoted(condition);
  return [
    {
      ...found,
      why,
      next: ['Mend what its log shows, or correct the probe.'],
      logOf: logOf(pod, name),
      ...lateSince(pod, unready, sources),
    },
  ];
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
