// What to do with the replaced hooks and init containers, and with the objects that only they used.
import { listed } from '@podtender/diagnosis';
import * as z from 'zod';
import { fields, scalar, type InputObject } from '../manifest-files.ts';
import { hooksOf, isAlwaysPresent, timingOf } from './hooks.ts';
import {
  idOf,
  inSameNamespace,
  withSource,
  WORKLOAD_KINDS,
  type Container,
  type Inventory,
  type PodSource,
} from './inventory.ts';
import type { Notes } from './notes.ts';
import { describeStep, waitsForMigration, type Step } from './steps.ts';

const KIND_BY_FIELD = new Map([
  ...['secret', 'secretRef', 'secretKeyRef', 'imagePullSecrets'].map((field) => [field, 'secret'] as const),
  ...['configMap', 'configMapRef', 'configMapKeyRef'].map((field) => [field, 'configmap'] as const),
  ...['serviceAccount', 'serviceAccountName'].map((field) => [field, 'serviceaccount'] as const),
]);
const referenceSchema = z.union([
  z.string(),
  z.object({ name: z.string() }).transform(({ name }) => name),
  z.object({ secretName: z.string() }).transform(({ secretName }) => secretName),
]);
const bindingSchema = fields({
  subjects: z.array(fields({ kind: z.string(), name: scalar })),
  roleRef: fields({ kind: z.string(), name: scalar }),
});

/** The ConfigMaps, Secrets and ServiceAccounts that a part of a manifest names. */
function referencesIn(value: unknown): Set<string> {
  const found = new Set<string>();
  JSON.stringify(value, (field, inner: unknown) => {
    const kind = KIND_BY_FIELD.get(field);
    for (const each of kind ? [inner].flat() : []) found.add(`${kind}/${referenceSchema.safeParse(each).data}`);
    return inner;
  });
  return found;
}

/** Adds the bindings of the ServiceAccounts among `references`, and their roles. */
function withRoles(references: Set<string>, objects: InputObject[]): Set<string> {
  const lowered = ({ kind, name }: { kind: string; name: string }): string => idOf({ kind: kind.toLowerCase(), name });
  const roles = objects.flatMap((object) => {
    const binding = object.kind.endsWith('rolebinding') ? bindingSchema.safeParse(object.body).data : undefined;
    return binding?.subjects.some((each) => references.has(lowered(each)))
      ? [idOf(object), lowered(binding.roleRef)]
      : [];
  });
  return new Set([...references, ...roles]);
}

export interface Replacement {
  /** The steps that the Migrator takes over. */
  replaced: Step[];
  workloads: PodSource[];
  inventory: Inventory;
  notes: Notes;
}

/** Notes the steps to delete, and the init containers that wait for them. Returns all those containers. */
export function noteDeletions({ replaced, workloads, inventory, notes }: Replacement): Container[] {
  const deleted = replaced.map(({ container }) => container);
  for (const step of replaced) notes.edits.push(`Delete ${describeStep(step)} (${step.owner.source}).`);
  for (const owner of inventory.podSources) {
    const isSelected = workloads.includes(owner);
    if (replaced.some((step) => step.owner === owner && step.timing !== 'init')) continue;
    for (const waiter of owner.pod.spec.initContainers.filter((each) => !deleted.includes(each))) {
      const what = `the init container ${waiter.name} of ${withSource(owner)}`;
      if (!waitsForMigration(waiter, replaced)) continue;
      if (isSelected) {
        deleted.push(waiter);
        notes.edits.push(`Delete ${what}, which waits for the migration. podtender holds the pods instead.`);
      } else if (replaced.some((step) => inSameNamespace(step.owner, owner)))
        notes.edits.push(
          `Decide on ${what}, which waits for a migration. The Migrator does not hold this pod, and a wait for a deleted Job never ends.`,
        );
    }
  }
  return deleted;
}

/** Notes what to do with the ConfigMaps, Secrets and ServiceAccount that a hook has because it runs before the rest. */
export function noteCompanions({ replaced, workloads, inventory, notes }: Replacement, spec: object): void {
  const jobs = replaced.filter(({ timing }) => timing !== 'init').map(({ owner }) => owner);
  const objects = inventory.objects.filter((object) => workloads.some((each) => inSameNamespace(each, object)));
  const usedBy = (users: unknown): Set<string> => withRoles(referencesIn(users), objects);
  const isGone = (object: InputObject): boolean => jobs.some(({ body }) => body === object.body);
  const [before, needed] = [usedBy(jobs.map(({ pod }) => pod)), usedBy(spec)];
  const staying = usedBy([
    inventory.podSources.filter((each) => !isGone(each)).map(({ pod }) => pod),
    objects.filter((each) => !isGone(each)).map(({ body }) => body['spec']),
  ]);
  const unless = notes.additions.length > 0 ? ', unless an edit above gives it to the application' : '';
  for (const object of objects.filter((each) => hooksOf(each).length > 0)) {
    const id = idOf(object);
    if (needed.has(id) && !isAlwaysPresent(object))
      notes.edits.push(
        `Remove the hook annotations from ${withSource(object)}, since the Job needs it after the hooks have ended. If the cluster still has the hook's copy, delete that first.`,
      );
    else if (before.has(id) && !needed.has(id) && !staying.has(id))
      notes.edits.push(`Delete ${withSource(object)}, which only the hook uses${unless}.`);
  }
}

/** Notes the Jobs that stay, since their order relative to the migration changes. */
export function noteOtherJobs({ workloads, inventory, notes }: Replacement, steps: Step[]): void {
  const others = inventory.podSources.filter(
    (each) =>
      !WORKLOAD_KINDS.includes(each.kind) &&
      each.kind !== 'cronjob' &&
      timingOf(each) !== 'never' &&
      workloads.some((workload) => inSameNamespace(workload, each)) &&
      !steps.some(({ owner }) => owner === each),
  );
  if (others.length === 0) return;
  const names = others.map((each) => `${idOf(each)} (${hooksOf(each).join(', ') || 'no hook'})`);
  notes.checks.push(
    `Not taken for a migration, and left alone: ${listed(names)}. A hook that runs before the rollout now runs before the migration too. If one of them migrates, use --from.`,
  );
}
