// Whether an old pod may go. Recreate, StatefulSets, DaemonSets and any `maxUnavailable` remove an old pod before a new
// one is ready. Refusing that one step of their controller keeps the old pods until the migration has succeeded.
import { hasEnded, objectMetaSchema } from '@podtender/contracts';
import * as z from 'zod';
import { conditionOf } from '../api/conditions.ts';
import { selectorOf, type Migrator } from '../api/migrator.ts';
import { NO_WAIT } from '../api/names.ts';
import { templateSchema } from '../job/template.ts';
import { fencedBy, knownAs, mayStart } from '../releases/history.ts';
import { releaseOf } from '../releases/release.ts';
import {
  controllerOf,
  kindOf,
  placeOf,
  type Owner,
  type Revision,
  type Workload,
  type WorkloadKind,
} from '../releases/workloads.ts';

/** A pod or a ReplicaSet. */
export const removedSchema = z.object({
  metadata: objectMetaSchema,
  spec: z.object({ replicas: z.number().optional(), template: templateSchema.optional() }),
  status: z
    .object({
      phase: z.string().optional(),
      readyReplicas: z.number().optional(),
      conditions: z.array(z.object({ type: z.string(), status: z.string() })).optional(),
    })
    .default({}),
});
export type Removed = z.infer<typeof removedSchema>;

/** The Deployment's size, as its controller notes it on each ReplicaSet that it scales. */
const DESIRED_REPLICAS = 'deployment.kubernetes.io/desired-replicas';

function isRolloutScaleDown(before: Removed, after: Removed): boolean {
  const desired = ({ metadata }: Removed): string | undefined => metadata.annotations?.[DESIRED_REPLICAS];
  return (after.spec.replicas ?? 0) < (before.spec.replicas ?? 0) && desired(before) === desired(after);
}

/** A pod that has a DisruptionTarget is being taken off its node, which is no step of a rollout. */
function isServing({ metadata, status }: Removed): boolean {
  const isDisrupted = status.conditions?.some((each) => each.type === 'DisruptionTarget' && each.status === 'True');
  return !metadata.deletionTimestamp && !isDisrupted && status.phase !== 'Pending' && !hasEnded({ status });
}

/** The workload whose rollout may be behind this pod deletion, or behind this ReplicaSet's update to `after`. */
export function workloadRemoving(
  old: Removed,
  after: Removed | undefined,
): (Owner & { kind: WorkloadKind }) | undefined {
  const owner = controllerOf(old.metadata);
  const kind = kindOf(owner);
  const isStep = after
    ? kind === 'Deployment' && isRolloutScaleDown(old, after)
    : (kind === 'StatefulSet' || kind === 'DaemonSet') && isServing(old);
  return owner && kind && isStep ? { ...owner, kind } : undefined;
}

/** Whether pods of the workload's template would start, as far as this Migrator goes. */
export function templateMayStart({ template, fingerprint, current }: Workload, migrator: Migrator): boolean {
  const { status, spec } = migrator;
  if (template.metadata.annotations?.[NO_WAIT] === 'true' || !selectorOf(migrator)(template.metadata.labels))
    return true;
  return mayStart(status, knownAs(status, releaseOf(template, spec)), fingerprint, current?.name);
}

function isScaleDown({ metadata }: Removed, workload: Workload): boolean {
  if (workload.kind === 'DaemonSet') return workload.status.numberMisscheduled > 0;
  if (workload.kind === 'Deployment') return workload.replicas === 0;
  const place = placeOf(metadata.name, workload);
  return place < 0 || place >= workload.replicas;
}

/**
 * Whether the step would remove pods that the current template asks for. A refused controller keeps retrying, so a
 * request from before a rollback may arrive after it.
 */
export function isOutdatedStep(
  old: Removed,
  after: Removed | undefined,
  revision: Revision | undefined,
  workload: Workload,
): boolean {
  const leavesTooFew = (after?.spec.replicas ?? 0) < workload.replicas;
  return revision?.fingerprint === workload.fingerprint && leavesTooFew && !isScaleDown(old, workload);
}

/** Why the old pod or ReplicaSet must stay; undefined when it may go. The Migrator selects its pods. */
export function whyKept(old: Removed, workload: Workload, migrator: Migrator): string | undefined {
  const { metadata, spec, status } = migrator;
  // The pods of a ReplicaSet that was never migrated are held, so they serve nobody.
  const template = old.spec.template;
  const servesNobody =
    template &&
    !old.status.readyReplicas &&
    !mayStart(status, knownAs(status, releaseOf(template, spec)), old.metadata.name);
  const needsItsClaim = status.exclusiveClaim?.workloads.includes(workload.name);
  if (metadata.deletionTimestamp || servesNobody || needsItsClaim || isScaleDown(old, workload)) return undefined;
  if (templateMayStart(workload, migrator)) return undefined;
  const release = knownAs(status, releaseOf(workload.template, spec));
  const until = fencedBy(status, release) ? `while ${release} is fenced` : `until ${release} is migrated`;
  return `the old pods of ${workload.name} keep serving ${until} (Migrator ${metadata.name}); see: podtender migrations -n ${metadata.namespace}`;
}

/**
 * Whether the Migrator's conditions still describe the workload's previous template. Helm and Flux read both objects at
 * once, and would fail a rollback on a stale `Stalled`, or pass a deploy on a stale `Ready`.
 */
export function conditionsLag(workload: Workload, migrator: Migrator): boolean {
  const type = templateMayStart(workload, migrator) ? 'Stalled' : 'Ready';
  return conditionOf(migrator, type)?.status === 'True';
}
