// Whether a pod may start, and if not, why.
import { shellQuote } from '@podtender/async';
import { entryOf, fencedBy, mayStart } from './history.ts';
import { progressOf, type Migrator } from './migrator.ts';
import { jobName } from './names.ts';
import { labelledReleaseOf, releaseOf, type PodOutline } from './release.ts';
import { specIsFor } from './spec.ts';

/** Also by the name that its release had, until the runner has caught up with a change of `releaseLabel`. */
export function startsAtOnce(pod: PodOutline, { spec, status }: Migrator): boolean {
  const release = releaseOf(pod, spec);
  if (entryOf(status, release) || (spec?.releaseLabel || undefined) === status?.releaseLabel)
    return mayStart(status, release);
  return mayStart(status, releaseOf(pod, { container: spec?.container, releaseLabel: status?.releaseLabel }));
}

/** Why the pod is refused. A release that was running without the label when that was set may go on without it. */
export function whyUnlabelled(pod: PodOutline, migrator: Migrator): string | undefined {
  const { metadata, spec, status } = migrator;
  if (!spec?.releaseLabel || labelledReleaseOf(pod, spec) !== undefined) return undefined;
  const caughtUp = spec.releaseLabel === status?.releaseLabel;
  if (caughtUp ? entryOf(status, releaseOf(pod, spec))?.unlabelled : startsAtOnce(pod, migrator)) return undefined;
  return (
    `the pod has no label ${spec.releaseLabel}, which names its release for the Migrator ${metadata.name} ` +
    '(spec.releaseLabel); add the label to its template, or narrow the selector'
  );
}

export function whyFenced({ metadata: { name, namespace } }: Migrator, release: string): string {
  return (
    'the post step of a later release has fenced it, since its code may not fit the schema any more; roll forward, ' +
    `or let it start all the same: podtender migrations allow -n ${namespace} ${name} --release ${shellQuote(release)}`
  );
}

/**
 * Why a pod of this release may not start; undefined when it may. Anyone in the cluster can ask, so this quotes nothing
 * of the Migrator.
 */
export function whyWaiting(migrator: Migrator | undefined, release: string): string | undefined {
  if (!migrator)
    return 'there is no such Migrator; apply it, or remove the annotation that requires it and replace this pod';
  if (mayStart(migrator.status, release)) return undefined;
  if (fencedBy(migrator.status, release)) return whyFenced(migrator, release);
  if (!specIsFor(migrator, release)) return "the Migrator's spec is for another release, by spec.forRelease";
  return whyUnmigrated(migrator, release);
}

function whileRunning(job: string, isCurrent: boolean, { status }: Migrator): string {
  if (!isCurrent) return `the Job ${job} is running for another release, which goes first`;
  const settling = Date.now() < Date.parse(status?.settling?.until ?? '');
  return `the Job ${job} ${settling ? 'starts once the rollout has settled' : 'is running'}`;
}

function whyUnmigrated(migrator: Migrator, release: string): string {
  const { metadata, status } = migrator;
  const job = jobName(metadata.name);
  const reason = progressOf(migrator)?.reason;
  const isCurrent = (status?.release ?? release) === release;
  if (reason === 'WaitingForPostStep') return 'the post step of the release before it goes first';
  if (reason === 'MigrationsRunning') return whileRunning(job, isCurrent, migrator);
  if (entryOf(status, release)?.result === 'Failed' || (isCurrent && reason === 'MigrationsFailed')) {
    return `the Job ${job} failed; mend the cause, then run \`podtender migrations retry ${metadata.name}\``;
  }
  if (reason === 'Error' || reason === 'CreateError') {
    return `no Job can be made; \`kubectl describe migrator ${metadata.name}\` says why`;
  }
  return 'the migration-runner has not started its Job yet';
}
