// Which pod a Job is modelled on.
import type { Pod } from '@podtender/contracts';
import { isMigrated } from './history.ts';
import type { Member } from './members.ts';
import { selectorOf } from './migrator.ts';
import { NO_WAIT } from './names.ts';
import { repositoryOf } from './release.ts';
import type { Facts, Scene } from './scene.ts';

/** As kubectl names it, such as `deployment/web`. It goes by the names that Kubernetes gives, and so reads nothing. */
export function workloadOf({ metadata: { name, labels, ownerReferences } }: Pod): string {
  const owner = ownerReferences?.find(({ controller }) => controller);
  if (!owner) return `pod/${name}`;
  const revision = `-${labels?.['pod-template-hash'] ?? ''}`;
  if (owner.kind === 'ReplicaSet' && owner.name.endsWith(revision))
    return `deployment/${owner.name.slice(0, -revision.length)}`;
  const scheduled = owner.kind === 'Job' && /^(.+)-\d{8,}$/.exec(owner.name)?.[1];
  return scheduled ? `cronjob/${scheduled}` : `${owner.kind.toLowerCase()}/${owner.name}`;
}

/** A pod that runs for a short while is the likeliest to have lesser rights. */
const MODEL_ORDER = [
  /^(deployment|replicaset)\//,
  /^statefulset\//,
  /^daemonset\//,
  /^(?!pod\/|(cron)?job\/)/,
  /^pod\//,
  /^/,
];

/** The lower, the better a model. */
export function rankOf(workload: string): number {
  return MODEL_ORDER.findIndex((kind) => kind.test(workload));
}

export function mayBeModel({ migrator, members }: Pick<Facts, 'migrator' | 'members'>): Member[] {
  const fits = selectorOf({ ...migrator, spec: { selector: migrator.spec?.templateSelector ?? {} } });
  return members.filter(({ pod }) => fits(pod.metadata.labels));
}

/** By kind, then by the workload's name, and then the newest. */
function best(oldestFirst: Pod[]): Pod | undefined {
  const keyOf = (pod: Pod): string => `${rankOf(workloadOf(pod))} ${workloadOf(pod).replace(/^pod\/.*/, '')}`;
  const first = oldestFirst.map(keyOf).sort()[0];
  return oldestFirst.findLast((pod) => keyOf(pod) === first);
}

function workloadsOf(members: Member[]): string[] {
  return [...new Set(members.map(({ pod }) => workloadOf(pod)))];
}

function remedies(release: string, { members, migrator }: Facts): string {
  const names = workloadsOf(members.filter((member) => member.release === release)).slice(0, 3);
  const shared = migrator.spec?.releaseLabel
    ? `give it the same ${migrator.spec.releaseLabel} as the application (spec.releaseLabel)`
    : "set spec.releaseLabel, so that it shares the application's release";
  return (
    `If ${names.join(', ')} is not to run a migration of its own, annotate its pod template with ${NO_WAIT}: "true", ` +
    `or narrow spec.selector and replace its pods, or ${shared}`
  );
}

/** What to do if the release is no new version of the application, but something else that the selector takes in. */
export function adviceIfForeign(release: string, scene: Scene): string | undefined {
  const { members, migrator, status } = scene;
  const own = members.filter((member) => member.release === release);
  const serving = members.filter((member) => member.release !== release && isMigrated(status, member.release));
  const repositories = (these: Member[]): string[] =>
    these.map(({ pod }) => repositoryOf(pod, migrator.spec?.container));
  const others = serving.filter(({ pod }) => !workloadsOf(own).includes(workloadOf(pod)));
  const otherImage = !repositories(own).some((name) => repositories(others).includes(name));
  const neverServed = others.length === serving.length && own.some(({ pod }) => !workloadOf(pod).startsWith('pod/'));
  return own.length > 0 && others.length > 0 && (otherImage || neverServed) ? remedies(release, scene) : undefined;
}

/** The pod to model the Job on, or why there is none. */
export function modelFor(
  release: string,
  scene: Facts,
  is = (each: string): boolean => each === release,
): Pod | string {
  const { container, job } = scene.migrator.spec ?? {};
  const pods = mayBeModel(scene).flatMap((member) => (is(member.release) ? member.pod : []));
  const fallback = best(pods);
  if (!fallback)
    return `no template pods found: spec.templateSelector matches no pod of ${release}. ${remedies(release, scene)}`;
  const namesIn = ({ spec }: Pod): string[] => spec.containers.map(({ name }) => name);
  const wanted = [...(container ? [container] : []), ...(job?.sidecars ?? [])];
  const lacking = (pod: Pod): string | undefined =>
    wanted.find((name) => !namesIn(pod).includes(name) && (name === container || !hasInitContainer(pod, name)));
  const found = best(pods.filter((pod) => !lacking(pod)));
  if (found) return found;
  const field = lacking(fallback) === container ? 'spec.container is' : 'spec.job.sidecars names';
  const has = `the pod ${fallback.metadata.name} has ${namesIn(fallback).join(', ')}`;
  return `no template container found: ${field} "${lacking(fallback) ?? ''}", but ${has}`;
}

export function hasInitContainer({ spec }: Pod, name: string): boolean {
  return spec.initContainers?.some((container) => container.name === name) ?? false;
}
