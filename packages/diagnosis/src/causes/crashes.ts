// Why a container has ended, or keeps ending.
import { formatDuration } from '@podtender/async';
import { counted, type Found, type Sources } from '../finding.ts';
import {
  containerOf,
  isAbout,
  statusesOf,
  type Container,
  type ContainerStatus,
  type End,
  type Pod,
} from '../objects.ts';
import type { ContainerLog } from '../reader.ts';
import { crashingUntil, SETTLED_MS } from '../suspects.ts';
import { allowedMs, reportOn } from './probes.ts';

/** The kubelet's longest pause between two starts. */
const MAX_BACKOFF_MS = 300_000;
/** An application may crash once or twice while what it needs is starting. */
const RESTARTS_THAT_COUNT = 3;

export function logOf(pod: Pod, container: string, previous = false): ContainerLog {
  const { namespace, name, uid } = pod.metadata;
  const { state, lastState } = statusesOf(pod).find((each) => each.name === container) ?? {};
  const end = (previous ? lastState : state)?.terminated;
  const run = `${uid} ${end ? `ended ${end.finishedAt ?? ''}` : (state?.running?.startedAt ?? '')}`;
  return { namespace, pod: name, container, previous, run };
}

/** Whether the container failed to start. Only then is its termination message the runtime's, not its own output. */
export function neverRan({ reason }: End): boolean {
  return reason === 'StartError' || reason === 'ContainerCannotRun';
}

function lacksProgram(end: End): boolean {
  return neverRan(end) && /exec: .*(not found|no such file|permission denied)/.test(end.message ?? '');
}

/** How a container ended, and what to do about it. */
export function endOf(pod: Pod, name: string, end: End): { how: string; remedy: string } {
  const { exitCode, reason = 'Error', message = '' } = end;
  if (neverRan(end))
    return {
      how: `the runtime could not start it: ${message}`,
      remedy: 'Correct its command, or use an image that has it.',
    };
  const how = `exit code ${exitCode}${reason === 'Error' ? '' : ` (${reason})`}`;
  if (reason === 'OOMKilled') {
    const limit = containerOf(pod, name)?.resources?.limits?.memory;
    return limit
      ? { how: `${how}, at its memory limit of ${limit}`, remedy: 'Raise that limit, or make it use less.' }
      : {
          how: `${how}: it has no limit, and its node ran out of memory`,
          remedy: 'Give it a memory request that covers what it uses.',
        };
  }
  if (exitCode === 0)
    return { how, remedy: 'It is restarted whenever it ends. Keep its process in the foreground, or run it as a Job.' };
  const hint = { 126: 'Its command is not executable. ', 127: 'A command was not found. ' }[exitCode] ?? '';
  return { how, remedy: `${hint}Fix the error in the container's log, then redeploy.` };
}

function startOf(end: End): number | undefined {
  return neverRan(end) ? undefined : Date.parse(end.startedAt ?? '') || 0;
}

function lengthOf({ startedAt, finishedAt }: End): number {
  return Date.parse(finishedAt ?? '') - Date.parse(startedAt ?? '') || 0;
}

const PROBE_REMEDIES = {
  startup: "If it is only slow to start, raise that probe's failureThreshold. Otherwise correct the probe.",
  liveness: 'If it is only slow to start, give it a startupProbe that allows enough time. Otherwise correct the probe.',
};

async function killedByProbe(pod: Pod, container: Container, end: End, sources: Sources): Promise<Found | undefined> {
  const { name, startupProbe, livenessProbe } = container;
  if (!(startupProbe ?? livenessProbe) || end.reason === 'OOMKilled' || neverRan(end)) return undefined;
  const events = (await sources.reader.events(pod.metadata)).filter((event) => isAbout(event, name));
  const kill = events.findLast(({ reason, message }) => reason === 'Killing' && /failed \w+ probe/.test(message));
  const kind = kill?.message.includes('failed startup') ? 'startup' : 'liveness';
  const probe = container[`${kind}Probe`];
  if (!kill || !probe) return undefined;
  const { initialDelaySeconds, periodSeconds, failureThreshold } = probe;
  // The kubelet throttles repeated Events, so an older kill counts too, unless this run was too short for the probe.
  if (
    lengthOf(end) < allowedMs(probe) - (periodSeconds + 1) * 1000 ||
    sources.now - Date.parse(kill.time) > 2 * SETTLED_MS
  )
    return undefined;
  const { name: probeName = '', detail = '' } = (await reportOn(pod, container, kind, sources)) ?? {};
  const allows = `${formatDuration(allowedMs(probe))} (a delay of ${initialDelaySeconds}s, then ${failureThreshold} tries ${periodSeconds}s apart)`;
  const killed = `Container ${name} is killed by its ${probeName}`;
  const why = `${killed}, which allows it ${allows}. ${detail}`.trim();
  return { cause: 'probe-kills', why, summary: `${killed}. ${detail}`.trim(), next: [PROBE_REMEDIES[kind]] };
}

async function whyItEnds(pod: Pod, { name, state }: ContainerStatus, end: End, sources: Sources): Promise<Found> {
  const killed = await killedByProbe(pod, containerOf(pod, name) ?? { name }, end, sources);
  if (killed) return killed;
  const cause: Found['cause'] = 'crash-loop';
  if (await sources.reader.warning(pod.metadata, /^FailedPostStartHook$/, name))
    return { cause, why: `Container ${name} is killed, since its postStart hook fails.`, next: ['Fix the hook.'] };
  const { how, remedy } = endOf(pod, name, end);
  const subject = state?.running ? 'Container' : 'CrashLoopBackOff: container';
  return {
    cause,
    why: `${subject} ${name} keeps ending${neverRan(end) ? ':' : ', last with'} ${how}.`,
    next: [remedy],
  };
}

function isLooping(status: ContainerStatus, now: number): boolean {
  const { state: { waiting, running } = {}, restartCount = 0 } = status;
  if (waiting) return /^(CrashLoopBackOff|RunContainerError)$/.test(waiting.reason ?? '');
  return restartCount > 0 && (!running || now < crashingUntil(status));
}

/**
 * Estimates when the crash loop began, since Kubernetes keeps only the last run, and readiness changes with each run.
 */
async function loopingSince(
  pod: Pod,
  { name, restartCount = 0 }: ContainerStatus,
  end: End,
  sources: Sources,
): Promise<string | undefined> {
  const created = pod.metadata.creationTimestamp ?? undefined;
  const averageRun = (sources.now - Date.parse(created ?? '')) / (restartCount + 1);
  if (averageRun < 2 * lengthOf(end) + MAX_BACKOFF_MS) return created;
  return (await sources.reader.warning(pod.metadata, /^BackOff$/, name))?.firstTime ?? end.finishedAt ?? undefined;
}

/** For a container that the kubelet will start again. */
export async function crashLoop(pod: Pod, status: ContainerStatus, sources: Sources): Promise<Found | undefined> {
  const { name, state = {}, lastState, restartCount = 0 } = status;
  const end = state.terminated ?? lastState?.terminated;
  if (!end || !isLooping(status, sources.now)) return undefined;
  const mayBeOver = state.running !== undefined;
  const found = await whyItEnds(pod, status, end, sources);
  // A single restart is reported, but is not a crash loop.
  const since = mayBeOver && restartCount < 2 ? undefined : await loopingSince(pod, status, end, sources);
  // Only a container that has crashed since its pod was created counts as final; old restarts prove nothing.
  const hasNeverWorked = restartCount >= RESTARTS_THAT_COUNT && since === pod.metadata.creationTimestamp;
  return {
    ...found,
    why: `${found.why} It has been restarted ${counted(restartCount, 'time')}.`,
    since,
    passing: mayBeOver && restartCount < RESTARTS_THAT_COUNT,
    final: !mayBeOver && (hasNeverWorked || lacksProgram(end)),
    lastRunAt: startOf(end),
    logOf: logOf(pod, name, !state.terminated),
  };
}
