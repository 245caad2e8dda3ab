// Which workload or pod a Job is modelled on.
import type { Selector } from '@podtender/kube';
import { selectorOf, type Migrator } from '../api/migrator.ts';
import { NO_WAIT } from '../api/names.ts';
import type { Context } from '../context.ts';
import { isMigrated } from '../releases/history.ts';
import { workloadOf, type SelectedPod } from '../releases/pods.ts';
import { repositoryOf, type PodOutline } from '../releases/release.ts';
import { podsOf } from '../releases/wanted.ts';
import { placeOf, type Workload } from '../releases/workloads.ts';
import { STATEFUL_POD } from './placement.ts';
import type { Model } from './request.ts';
import { templateSchema, type Template } from './template.ts';

/** Kinds of workload, best model first. Short-lived pods come last, as they are likeliest to have fewer permissions. */
const MODEL_ORDER = [
  /^(deployment|replicaset)\//,
  /^statefulset\//,
  /^daemonset\//,
  /^(?!pod\/|(cron)?job\/)/,
  /^pod\//,
  /^/,
];

/** Ranks a workload as the model for a Job; lower is better. */
export function rankOf(workload: string): number {
  return MODEL_ORDER.findIndex((kind) => kind.test(workload));
}

export function fitsTemplateSelector({ spec }: Migrator): Selector {
  return selectorOf({ spec: { selector: spec?.templateSelector ?? {} } });
}

/**
 * The workload's newest pod of the current template, or else a prediction of it: the template with an old pod's node
 * and, in a StatefulSet, the claims of the highest ordinal.
 */
export function nextPodOf(workload: Workload, selected: SelectedPod[]): Template {
  const { template, current, spec, metadata } = workload;
  const pods = podsOf(workload, selected);
  const made = pods.findLast(({ revision }) => revision === current?.name);
  if (made) return templateSchema.parse(made.pod);
  const place = ({ pod }: SelectedPod): number =>
    workload.kind === 'StatefulSet' ? placeOf(pod.metadata.name, workload) : 0;
  const old = pods.toSorted((a, b) => place(a) - place(b)).at(-1)?.pod;
  const name = old?.metadata.name ?? `${metadata.name}-${spec.ordinals?.start ?? 0}`;
  const claims = spec.volumeClaimTemplates.map((claim) => ({
    name: claim.metadata.name,
    persistentVolumeClaim: { claimName: `${claim.metadata.name}-${name}` },
  }));
  const labels = { ...template.metadata.labels, ...(old && claims.length > 0 && { [STATEFUL_POD]: name }) };
  return {
    metadata: { ...template.metadata, labels },
    spec: { ...template.spec, nodeName: old?.spec.nodeName, volumes: [...(template.spec.volumes ?? []), ...claims] },
  };
}

interface Candidate {
  name: string;
  release: string;
  outline: PodOutline & { spec: { initContainers?: { name: string }[] | undefined } };
  model(): Model;
}

/** Templates come last, and pods oldest first. */
function candidatesIn({ selected, wanted }: Context): Candidate[] {
  const pods = selected.map(({ pod, release }) => ({
    name: workloadOf(pod),
    release,
    outline: pod,
    model: () => ({ name: workloadOf(pod), pod: templateSchema.parse(pod), standIn: pod }),
  }));
  const templates = wanted.flatMap(({ release, workload }) => {
    if (!workload) return [];
    const { name, template } = workload;
    return { name, release, outline: template, model: () => ({ name, template, pod: nextPodOf(workload, selected) }) };
  });
  return [...pods, ...templates];
}

/** Picks the model by kind, then by the workload's name, and then the newest. */
function best(candidates: Candidate[]): Candidate | undefined {
  const keyOf = ({ name }: Candidate): string => `${rankOf(name)} ${name.replace(/^pod\/.*/, '')}`;
  const first = candidates.map(keyOf).sort()[0];
  return candidates.findLast((candidate) => keyOf(candidate) === first);
}

function namesOf(candidates: Candidate[]): string[] {
  return [...new Set(candidates.map(({ name }) => name))];
}

function remedies(own: Candidate[], { spec }: Migrator): string {
  const shared = spec?.releaseLabel
    ? `give it the same ${spec.releaseLabel} as the application (spec.releaseLabel)`
    : "set spec.releaseLabel, so that it shares the application's release";
  return (
    `If ${namesOf(own).slice(0, 3).join(', ')} is not to run a migration of its own, annotate its pod template with ` +
    `${NO_WAIT}: "true", or narrow spec.selector and replace its pods, or ${shared}`
  );
}

/** Advice for when the release seems to be another program that the selector matches, rather than a new version. */
export function adviceIfForeign(release: string, context: Context): string | undefined {
  const { migrator, status } = context;
  const all = candidatesIn(context);
  const own = all.filter((each) => each.release === release);
  const serving = all.filter((each) => each.release !== release && isMigrated(status, each.release));
  const repositories = (these: Candidate[]): string[] =>
    these.map(({ outline }) => repositoryOf(outline, migrator.spec?.container));
  const others = serving.filter(({ name }) => !namesOf(own).includes(name));
  const otherImage = !repositories(own).some((name) => repositories(others).includes(name));
  const neverServed = others.length === serving.length && own.some(({ name }) => !name.startsWith('pod/'));
  return own.length > 0 && others.length > 0 && (otherImage || neverServed) ? remedies(own, migrator) : undefined;
}

/** The model for a release's Job, or why there is none. `is` also matches the release's other names. */
export function modelFor(
  release: string,
  context: Context,
  is = (each: string): boolean => each === release,
): Model | string {
  const { migrator } = context;
  const { container, job } = migrator.spec ?? {};
  const own = candidatesIn(context).filter((each) => is(each.release));
  const fits = fitsTemplateSelector(migrator);
  const fitting = own.filter(({ outline }) => fits(outline.metadata.labels));
  const fallback = best(fitting);
  if (!fallback)
    return `no template pods found: spec.templateSelector matches no pod of ${release}. ${remedies(own, migrator)}`;
  const containersOf = ({ outline }: Candidate): string[] => outline.spec.containers.map(({ name }) => name);
  const needed = [...(container ? [container] : []), ...(job?.sidecars ?? [])];
  const lacking = (each: Candidate): string | undefined =>
    needed.find(
      (name) => !containersOf(each).includes(name) && (name === container || !hasInitContainer(each.outline, name)),
    );
  const found = best(fitting.filter((each) => !lacking(each)));
  if (found) return found.model();
  const field = lacking(fallback) === container ? 'spec.container is' : 'spec.job.sidecars names';
  return `no template container found: ${field} "${lacking(fallback) ?? ''}", but ${fallback.name} has ${containersOf(fallback).join(', ')}`;
}

export function hasInitContainer({ spec }: Candidate['outline'], name: string): boolean {
  return spec.initContainers?.some((container) => container.name === name) ?? false;
}
