// Where the hook's pod differs from the application's: an override where the Migrator has one, and otherwise a note.
import { isDeepStrictEqual } from 'node:util';
import { listed } from '@podtender/diagnosis';
import {
  dataOf,
  idOf,
  repositoryOf,
  serviceAccountOf,
  withSource,
  type Container,
  type Inventory,
  type Located,
  type Volume,
} from './inventory.ts';
import type { Notes } from './notes.ts';
import { describeStep, isNativeSidecar, type Step } from './steps.ts';

const DEFAULT_BACKOFF_LIMIT = 2;
const OVERRIDABLE = ['nodeSelector', 'tolerations', 'affinity', 'priorityClassName'];
const NOT_OVERRIDABLE = [
  ...['securityContext', 'automountServiceAccountToken', 'runtimeClassName'],
  ...['hostNetwork', 'hostAliases', 'dnsPolicy', 'dnsConfig'],
];
export interface Comparison {
  step: Step;
  model: Located;
  inventory: Inventory;
  notes: Notes;
}

export function isEmpty(value: unknown): boolean {
  return value === undefined || value === '' || (typeof value === 'object' && Object.keys(value ?? {}).length === 0);
}

/** The fields that the hook sets, and the application sets otherwise or not at all. */
function differing(hook: Record<string, unknown>, application: Record<string, unknown>, keys: string[]): string[] {
  return keys.filter((key) => !isEmpty(hook[key]) && !isDeepStrictEqual(hook[key], application[key]));
}

function sidecarsFor({ step, model, notes }: Comparison): string[] {
  const { containers, initContainers } = step.owner.pod.spec;
  const beside = step.timing === 'init' ? [] : containers.filter((each) => each !== step.container);
  const { spec } = model.owner.pod;
  const own = [...spec.containers, ...spec.initContainers.filter(isNativeSidecar)].filter(
    (each) => each !== model.container,
  );
  return [...initContainers.filter(isNativeSidecar), ...beside].flatMap((sidecar) => {
    const twin =
      own.find(({ name }) => name === sidecar.name) ?? own.find((each) => repositoryOf(each) === repositoryOf(sidecar));
    if (!twin)
      notes.additions.push(
        `Add the sidecar ${sidecar.name} of ${describeStep(step)} to ${withSource(model.owner)}, since the Job takes its sidecars from there. If the migration can do without it, remove it from job.sidecars instead.`,
      );
    else if (differing(sidecar, twin, ['image', 'command', 'args', 'env']).length > 0)
      notes.checks.push(`The Job runs the application's sidecar ${twin.name}, whose settings differ from the hook's.`);
    // The Job keeps a native sidecar anyway.
    return twin && isNativeSidecar(twin) ? [] : (twin ?? sidecar).name;
  });
}

/** The application's init containers that did not run before the migration. One of them may wait for the schema. */
function initContainersToSkip({ step, model, notes }: Comparison, deleted: Container[]): string[] {
  const { initContainers } = step.owner.pod.spec;
  const before =
    step.timing === 'init' ? initContainers.slice(0, initContainers.indexOf(step.container)) : initContainers;
  const namesOf = (containers: Container[]): string[] =>
    containers.filter((each) => !isNativeSidecar(each) && !deleted.includes(each)).map(({ name }) => name);
  const [ran, own] = [namesOf(before), namesOf(model.owner.pod.spec.initContainers)];
  const [lost, skipped] = [ran.filter((name) => !own.includes(name)), own.filter((name) => !ran.includes(name))];
  if (lost.length > 0)
    notes.checks.push(
      `The Job lacks these init containers of ${describeStep(step)}: ${listed(lost)}. It needs none that waits for a database in its namespace. Add any other to ${idOf(model.owner)}.`,
    );
  if (skipped.length > 0)
    notes.checks.push(
      `job.skipInitContainers has ${listed(skipped)}, which did not run before the migration. Remove any that prepares files for it.`,
    );
  return skipped;
}

/** What is mounted at a path, for comparison. A ConfigMap or a Secret compares by content, so a hook's copy matches. */
function mountedAt(path: string, { owner, container }: Located, inventory: Inventory): unknown {
  const mount = container.volumeMounts.find(({ mountPath }) => mountPath === path);
  if (!mount) return undefined;
  const volume: Volume = owner.pod.spec.volumes.find(({ name }) => name === mount.name) ?? { name: mount.name };
  const { configMap, secret } = volume;
  const data = dataOf(inventory, owner, secret ? `secret/${secret.secretName}` : `configmap/${configMap?.name}`);
  return [mount.subPath, data ? [data, (secret ?? configMap)?.items] : { ...volume, name: undefined }];
}

function noteMounts({ step, model, inventory, notes }: Comparison): void {
  for (const { name, mountPath } of step.container.volumeMounts) {
    const own = mountedAt(mountPath, model, inventory);
    if (isDeepStrictEqual(mountedAt(mountPath, step, inventory), own)) continue;
    const what = `the volume ${name} of ${describeStep(step)}`;
    const isScratch = step.owner.pod.spec.volumes.some((volume) => volume.name === name && volume.emptyDir);
    if (own) notes.checks.push(`At ${mountPath} the Job gets the application's volume, which differs from ${what}.`);
    else if (isScratch) notes.checks.push(`The Job has no emptyDir at ${mountPath}, unless the application gets one.`);
    else
      notes.additions.push(
        `Mount ${what} at ${mountPath} in the container ${model.container.name} of ${withSource(model.owner)}, since the Job takes its volumes from there.`,
      );
  }
}

function noteWhatCannotBeSet({ step, model, notes }: Comparison): void {
  const [hook, application] = [step.owner.pod.spec, model.owner.pod.spec];
  const { workingDir = '' } = step.container;
  if (workingDir !== (model.container.workingDir ?? ''))
    notes.edits.push(
      `Make the command change to ${workingDir || "the image's own folder"} if it depends on that. The Job has the application's workingDir, and not the hook's.`,
    );
  const claims = model.container.volumeMounts.filter(
    ({ name, mountPath }) =>
      application.volumes.some((volume) => volume.name === name && volume['persistentVolumeClaim']) &&
      !step.container.volumeMounts.some((mount) => mount.mountPath === mountPath),
  );
  if (claims.length > 0)
    notes.checks.push(
      `Unlike the hook, the Job mounts the claims of these volumes: ${listed(claims.map(({ name }) => name))}.`,
    );
  const fields = [
    ...differing(hook, application, NOT_OVERRIDABLE).map((key) => `the pod's ${key}`),
    ...differing(step.container, model.container, ['securityContext']).map((key) => `the container's ${key}`),
  ];
  if (fields.length > 0)
    notes.checks.push(`The Job has the application's values, and not the hook's, for ${listed(fields)}.`);
  for (const { name } of hook.imagePullSecrets)
    if (name && !application.imagePullSecrets.some((own) => own.name === name))
      notes.additions.push(
        `Add ${name} to the imagePullSecrets of ${withSource(model.owner)}, where the Job gets them.`,
      );
}

/** Notes how the post hook's pod differs from the migration's, since the post step uses the migration's pod spec. */
export function notePostStep(comparison: Comparison, post: Step): void {
  const { step, notes } = comparison;
  const outlineOf = ({ owner, container }: Step): Record<string, unknown> => ({
    ...owner.pod.spec,
    serviceAccountName: serviceAccountOf(owner),
    resources: container.resources,
    sidecars: owner.pod.spec.containers.filter((each) => each !== container),
  });
  const keys = ['serviceAccountName', 'resources', 'sidecars', 'initContainers', 'volumes', ...OVERRIDABLE];
  const fields = differing(outlineOf(post), outlineOf(step), keys);
  if (fields.length > 0)
    notes.edits.push(`Decide on the ${listed(fields)} of ${describeStep(post)}. The post step gets the migration's.`);
}

/** `spec.job`, less its variables. `deleted` are the init containers that the user is told to delete. */
export function jobOverridesFor(comparison: Comparison, deleted: Container[]): Record<string, unknown> {
  const { step, model, notes } = comparison;
  const [hook, application] = [step.owner.pod.spec, model.owner.pod.spec];
  const { backoffLimit, activeDeadlineSeconds } = step.owner.spec;
  const account = serviceAccountOf(step.owner);
  const skipInitContainers = initContainersToSkip(comparison, deleted);
  const sidecars = sidecarsFor(comparison);
  noteMounts(comparison);
  noteWhatCannotBeSet(comparison);
  if (isEmpty(step.container.resources) && !isEmpty(model.container.resources))
    notes.checks.push(
      "The Job gets the application's requests and limits, where the hook had none. See job.resources.",
    );
  return {
    serviceAccountName: account === serviceAccountOf(model.owner) ? undefined : account,
    sidecars,
    skipInitContainers,
    resources:
      differing(step.container, model.container, ['resources']).length > 0 ? step.container.resources : undefined,
    ...Object.fromEntries(differing(hook, application, OVERRIDABLE).map((key) => [key, hook[key]])),
    backoffLimit: backoffLimit === DEFAULT_BACKOFF_LIMIT ? undefined : backoffLimit,
    deadline: activeDeadlineSeconds && `${activeDeadlineSeconds}s`,
  };
}
