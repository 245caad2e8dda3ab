import {
  assess,
  assessContainers,
  stopSequenceOf,
  hasEndedForGood,
  NAMED,
  namedBy,
  ruleFor,
  SIDECARS_ANNOTATION,
  statusOf,
  type Sidecar,
} from '@podtender/sidecars';
import { inOrder, listed, sentence, type Finding, type Sources } from '../finding.ts';
import type { Pod } from '../objects.ts';
import { LONG_STUCK_AFTER_MS } from '../stuck-after.ts';
import { logOf } from './crashes.ts';
import { failedParts, isApplication, isRunInSteps, restartingSidecars } from './parts.ts';

type Found = Omit<Finding, 'concerns'> & Partial<Finding>;

const SPEC_IS_FIXED = 'A changed spec helps only new pods. A changed rule or podtender.io/sidecars helps this one too.';

const stillRun = (names: string[]): string => `${listed(names)} still ${names.length === 1 ? 'runs' : 'run'}`;

function lateFrom({ status }: Pod): number {
  const ends = status.containerStatuses.map(({ state }) => Date.parse(state?.terminated?.finishedAt ?? '') || 0);
  return Math.max(...ends) + LONG_STUCK_AFTER_MS;
}

async function unknownSidecars(pod: Pod, ended: string[], unknown: string[], { podtender }: Sources): Promise<Found> {
  const { namespace, name } = pod.metadata;
  const known = ([container, rule]: [string, string | undefined]): boolean =>
    statusOf(pod, container) !== undefined && /^[-a-z0-9]*$/.test(rule ?? '');
  const named = [...namedBy(pod)].filter(known).map((pair) => pair.filter(Boolean).join('='));
  const annotation = `${SIDECARS_ANNOTATION}=${[...new Set([...named, ...unknown])].join()}`;
  const rule = podtender.policy.rules.find((each) => each.name === NAMED);
  const lacks = unknown.flatMap((container) => {
    const stopSequence = rule && stopSequenceOf(pod, { container, rule });
    return stopSequence?.stages.length === 0
      ? `${container} would also need a way to stop: ${stopSequence.advice.join('. ')}.`
      : [];
  });
  const naming = [
    `If ${unknown.length === 1 ? 'it is one, name it' : 'they are, name them'}, here and in the pod's template:`,
    `  kubectl annotate pod -n ${namespace} ${name} --overwrite ${annotation}`,
  ];
  const done = ended.length === 1 ? `Container ${listed(ended)} has` : `Containers ${listed(ended)} have`;
  const idle = await podtender.whyIdle('sidecar-unmounter', namespace);
  const ownRule = "Write a rule for each sidecar in the chart's sidecarUnmounter.rules.";
  return {
    cause: 'unknown-sidecar',
    why: `${done} ended, but ${stillRun(unknown)} and ${unknown.length === 1 ? 'is not a known sidecar' : 'are not known sidecars'}.`,
    next: [...(idle ? [idle] : []), ...(rule ? [...naming, ...lacks] : [ownRule])],
    // Unless the main container has ended, the remaining containers may still be doing real work.
    ...(!ended.some((each) => isApplication(pod, each)) && { passing: true, unsure: true, notBefore: lateFrom(pod) }),
  };
}

function howStopped(pod: Pod, sidecar: Sidecar): string {
  const method = stopSequenceOf(pod, sidecar).stages[0]?.stop.method;
  if (sidecar.rule.stoppedBy) return `leave ${sidecar.container} to ${sidecar.rule.stoppedBy}`;
  return method ? `stop ${sidecar.container} with ${method}` : `find no way to stop ${sidecar.container}`;
}

async function obstacleTo(pod: Pod, sidecar: Sidecar, { reader }: Sources): Promise<Found | undefined> {
  const { container } = sidecar;
  const { stages, advice } = stopSequenceOf(pod, sidecar);
  const held = `The work is done, but sidecar ${container}`;
  if (stages.length === 0) {
    const [cause = '', ...remedies] = advice.join('; ').split('; ');
    const next = [...remedies.map(sentence), SPEC_IS_FIXED];
    return { cause: 'sidecar-unstoppable', why: `${held} cannot be stopped: ${cause}.`, next };
  }
  const failure = await reader.warning(pod.metadata, /^Sidecar(Stuck|StopFailed)$/, container);
  if (!failure) return undefined;
  return {
    cause: 'sidecar-stop-failed',
    why: `${held} has not stopped: ${failure.message.replace(/^.*?: /, '')}.`,
    next: ['Fix that.', SPEC_IS_FIXED],
    logOf: logOf(pod, container),
  };
}

async function knownSidecars(pod: Pod, sidecars: Sidecar[], due: Sidecar[], sources: Sources): Promise<Found[]> {
  const failures = await Promise.all(due.map((each) => obstacleTo(pod, each, sources)));
  const obstacles = [...restartingSidecars(pod, sidecars), ...failures.flatMap((each) => each ?? [])];
  if (obstacles.length > 0) return obstacles;
  const why = `The work is done, but ${sidecars.length === 1 ? 'sidecar' : 'sidecars'} ${stillRun(sidecars.map(({ container }) => container))}.`;
  if (sidecars.every(({ rule }) => rule.stoppedBy)) {
    const next = sidecars.map(({ container, rule }) => `podtender leaves ${container} to ${rule.stoppedBy ?? ''}.`);
    return [{ cause: 'sidecar-left', why, next, passing: true }];
  }
  const { podtender } = sources;
  const plan = sidecars.map((sidecar) => howStopped(pod, sidecar)).join(', then ');
  const hints = sidecars.flatMap((each) =>
    each.rule.name === NAMED ? [] : stopSequenceOf(pod, each).advice.map(sentence),
  );
  const idle =
    (await podtender.whyIdle('sidecar-unmounter', pod.metadata.namespace)) ??
    (podtender.dryRun ? "podtender is in a dry run; take dryRun out of the chart's sidecarUnmounter.settings." : '');
  if (idle) return [{ cause: 'sidecar-running', why, next: [idle, `It would ${plan}.`, ...hints] }];
  const next = [`podtender is to ${plan}. If this lasts, see: podtender status`];
  return [{ cause: 'sidecar-running', why, next, passing: podtender.installed === true }];
}

async function holds(pod: Pod, ended: string[], sources: Sources): Promise<Found[]> {
  const { policy } = sources.podtender;
  const containers = assessContainers(pod, policy.rules);
  const assessment = assess(pod, policy);
  if (containers.kind === 'working') {
    if (isRunInSteps(pod)) return [];
    const running = containers.containers.every((name) => statusOf(pod, name)?.state?.running);
    const failures = failedParts(pod, containers.containers);
    if (failures.length > 0) return failures;
    const mayBeSidecars =
      running && ended.length > 0 && !containers.containers.some((name) => isApplication(pod, name));
    return mayBeSidecars && assessment.kind !== 'ignored'
      ? [await unknownSidecars(pod, ended, containers.containers, sources)]
      : [];
  }
  if (containers.kind === 'ignored' || containers.sidecars.length === 0) return [];
  if (assessment.kind !== 'ignored') return knownSidecars(pod, containers.sidecars, containers.due, sources);
  const names = containers.sidecars.map(({ container }) => container);
  const why = `The work is done, but ${stillRun(names)}. podtender leaves the pod alone, since ${assessment.why}.`;
  return [{ cause: 'opted-out', why, next: ['Take that off the pod, or stop its sidecars yourself.'] }];
}

/** Sidecars, known or not, that outlive a pod's work, and those that fail before it. */
export async function sidecarCauses(pod: Pod, sources: Sources): Promise<Finding[]> {
  if (pod.status.phase !== 'Running' || pod.metadata.deletionTimestamp) return [];
  const ended = pod.spec.containers
    .filter((container) => hasEndedForGood(pod, container) && !ruleFor(pod, container, sources.podtender.policy.rules))
    .map(({ name }) => name);
  const since = inOrder(ended.map((name) => statusOf(pod, name)?.state?.terminated?.finishedAt)).at(-1);
  return (await holds(pod, ended, sources)).map((found) => ({ concerns: 'podtender', since, ...found }));
}
