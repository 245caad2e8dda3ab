// The stop commands that a rule gives for one container. Everything here comes from the rule or from the pod's spec, which
// cannot be edited; nothing comes from a label or an annotation.
import { parseDuration } from '@podtender/async';
import { restartsAfter, type Sidecar } from './assess.ts';
import { fluidMountPoint } from './fluid.ts';
import { wordsOf, type HttpHook, type LiveContainer, type LivePod } from './live-pod.ts';
import type { Rule } from './rules/resolve.ts';
import type { Action, HttpAction } from './rules/schema.ts';
import type { Impossible, Stop } from './stop.ts';
import { drainOf, RCLONE_UNMOUNT, whyUnsafeToStop } from './write-back.ts';

export interface Stage {
  stop: Stop;
  /** How long after the start of the previous stage this one takes over. */
  afterMs: number;
}

/** A container's own preStop hook, with the time that the kubelet would give it. */
export type Hook = { ms: number; stop?: Stop };

export interface StopSequence {
  /** Waits for pending uploads. It must succeed before each attempt, or the sidecar would lose data. */
  drain?: Stop | undefined;
  /** Runs once before the first action, as it would if the pod were deleted. If it fails, the stop still goes ahead. */
  hook?: Hook | undefined;
  /** Empty when nothing can be done. */
  stages: Stage[];
  /** Why actions of the rule are left out, and the rule's own hint. */
  advice: string[];
}

function literalEnv({ env }: LiveContainer, name: string | undefined): string | undefined {
  return env?.findLast((variable) => variable.name === name)?.value;
}

function unmount(container: LiveContainer, where: string): Stop | Impossible {
  if (where === 'rclone') return RCLONE_UNMOUNT;
  const variable = where.startsWith('$') ? where.slice(1) : undefined;
  const path = where === 'fluid' ? fluidMountPoint(container) : variable ? literalEnv(container, variable) : where;
  if (!path) return { impossible: `its ${variable ?? ''} has no literal value to unmount` };
  if (typeof path !== 'string') return path;
  return { method: 'umount', command: ['umount', ...(path.startsWith('-') ? ['--'] : []), path] };
}

function flagValue(container: LiveContainer, flag: string): string | undefined {
  const words = wordsOf(container);
  return words.includes(flag) ? words[words.lastIndexOf(flag) + 1] : undefined;
}

function portOf(container: LiveContainer, { port, portFrom: { name, flag, env } = {} }: HttpAction): number {
  const candidates = [
    name && container.ports?.find((each) => each.name === name)?.containerPort,
    flag &&
      flagValue(container, flag)?.replace(/^\$\((\w+)\)$/, (_, from: string) => literalEnv(container, from) ?? ''),
    literalEnv(container, env),
  ];
  return candidates.map(Number).find((each) => Number.isInteger(each) && each > 0 && each < 65_536) ?? port;
}

function call(pod: LivePod, container: LiveContainer, http: HttpAction): Stop | Impossible {
  if (pod.spec.hostNetwork)
    return { impossible: "the pod has hostNetwork, so a call to its loopback could reach any of the node's programs" };
  const { method = 'POST', path, headers } = http;
  const port = portOf(container, http);
  return { method: `${method} :${port}${path.replace(/\?.*/, '')}`, request: { method, port, path, headers } };
}

function signal({ spec }: LivePod, name: string): Stop | Impossible {
  const sharing = spec.hostPID ? 'hostPID' : spec.shareProcessNamespace && 'shareProcessNamespace';
  if (sharing) return { impossible: `the pod has ${sharing}, so PID 1 is not the sidecar and gets no signal` };
  return { method: `SIG${name} through sh`, command: ['sh', '-c', `kill -s ${name} 1`] };
}

/** Undefined for a preStop command that the container does not have. */
function stopFor(pod: LivePod, container: LiveContainer, action: Action, rule: Rule): Stop | Impossible | undefined {
  if (action.exec) return { method: `the command of rule ${rule.name}`, command: action.exec };
  if (action.unmount) return unmount(container, action.unmount);
  if (action.http) return call(pod, container, action.http);
  if (action.signal) return signal(pod, action.signal);
  const command = container.lifecycle?.preStop?.exec?.command;
  return command?.length ? { method: 'its preStop command', command } : undefined;
}

/** podtender calls only the pod's own loopback, in plain HTTP. */
function hookCall(pod: LivePod, container: LiveContainer, get: HttpHook): Stop | undefined {
  const port = container.ports?.find(({ name }) => name === get.port)?.containerPort ?? Number(get.port);
  const headers = Object.fromEntries(get.httpHeaders.map(({ name, value }) => [name, value]));
  const stop = call(pod, container, { method: 'GET', port, path: get.path.replace(/^\/?/, '/'), headers });
  return 'impossible' in stop || !port || get.host || get.scheme === 'HTTPS' ? undefined : stop;
}

function hookOf(pod: LivePod, container: LiveContainer): Hook | undefined {
  const { exec, httpGet, sleep } = container.lifecycle?.preStop ?? {};
  // 30 s is the default grace period, and 2 s is the kubelet's minimum.
  const ms = Math.max(2, pod.spec.terminationGracePeriodSeconds ?? 30) * 1000;
  if (exec?.command?.length) return { ms, stop: { method: 'its preStop hook', command: exec.command } };
  if (sleep) return { ms: Math.min(ms, sleep.seconds * 1000) };
  const stop = httpGet && hookCall(pod, container, httpGet);
  return stop && { ms, stop };
}

/** Advice for when the rule's port variable may come from a Secret or a ConfigMap, which podtender cannot read. */
function hiddenPort(container: LiveContainer, { http }: Action): string[] {
  const { env, envFrom } = container;
  const { env: variable, flag } = http?.portFrom ?? {};
  if (!http || (flag && flagValue(container, flag))) return [];
  const own = env?.findLast(({ name }) => name === variable);
  if (!variable || !(own ? own.value === undefined : envFrom?.length)) return [];
  return [
    `podtender cannot read a ${variable} that comes from a Secret or a ConfigMap, so it calls port ${http.port}; give that variable a literal value in env`,
  ];
}

const afterMs = ({ after = '' }: Action): number => parseDuration(after) ?? 0;

/** The first action that applies to the container, followed by the fallback actions that have an `after` delay. */
function stagesOf(pod: LivePod, container: LiveContainer, rule: Rule): { stages: Stage[]; obstacles: string[] } {
  const stages: Stage[] = [];
  const obstacles: string[] = [];
  for (const action of rule.stop ?? []) {
    if (stages.length > 0 && !action.after) continue;
    const stop = stopFor(pod, container, action, rule);
    if (stop && 'impossible' in stop) obstacles.push(stop.impossible);
    else if (stop) stages.push({ stop, afterMs: afterMs(action) });
  }
  if (stages.length + obstacles.length === 0 && rule.stop?.length) obstacles.push('it has no preStop exec command');
  return { stages, obstacles };
}

export function stopSequenceOf(
  pod: LivePod,
  { container: name, rule }: Pick<Sidecar, 'container' | 'rule'>,
): StopSequence {
  const container = pod.spec.containers.find((each) => each.name === name) ?? { name };
  if (restartsAfter(pod, container, 0))
    return { stages: [], advice: ['its own restartPolicy would start it again; remove that policy'] };
  const unsafe = whyUnsafeToStop(container);
  if (unsafe) return { stages: [], advice: [unsafe] };
  const { stages, obstacles } = stagesOf(pod, container, rule);
  const { stop: actions = [], hint } = rule;
  const hookIsAnAction = actions.some(({ preStop }) => preStop) && container.lifecycle?.preStop?.exec;
  return {
    drain: drainOf(container),
    hook: hookIsAnAction ? undefined : hookOf(pod, container),
    stages,
    advice: [...obstacles, ...actions.flatMap((each) => hiddenPort(container, each)), ...(hint ? [hint] : [])],
  };
}
