// Whether a pod may start, and if not, why.
import { shellQuote } from '@podtender/async';
import { progressOf } from '../api/conditions.ts';
import type { Migrator } from '../api/migrator.ts';
import { jobName } from '../api/names.ts';
import { specIsFor } from '../api/spec.ts';
import { entryOf, fencedBy, isCovered, mayStart } from '../releases/history.ts';
import { labelledReleaseOf, releaseOf, revisionOf, type PodOutline } from '../releases/release.ts';

/** Whether the pod needs no hold. Until the runner sees a new `releaseLabel`, the release's old name counts too. */
export function startsAtOnce(pod: PodOutline, { spec, status }: Migrator): boolean {
  const release = releaseOf(pod, spec);
  const isCaughtUp = entryOf(status, release) || (spec?.releaseLabel || undefined) === status.releaseLabel;
  const name = isCaughtUp ? release : releaseOf(pod, { container: spec?.container, releaseLabel: status.releaseLabel });
  return mayStart(status, name, revisionOf(pod));
}

/**
 * Whether the object is a hook that Helm or Argo CD awaits before applying the Migrator and the workloads; holding it
 * would deadlock. On a first install, a hook that is also `post-install` runs afterwards.
 */
export function runsBeforeDeploy(annotations: Record<string, string> | undefined, migrators: Migrator[]): boolean {
  const events = [annotations?.['helm.sh/hook'], annotations?.['argocd.argoproj.io/hook']].join().toLowerCase();
  const isFirstInstall = migrators.length > 0 && migrators.every(({ status }) => !status.history?.length);
  return /\b(pre-\w+|presync|predelete)\b/.test(events) && !(isFirstInstall && events.includes('post-install'));
}

/** Why a pod without the `releaseLabel` is refused. A release that was running before the field was set is exempt. */
export function whyUnlabelled(pod: PodOutline, migrator: Migrator): string | undefined {
  const { metadata, spec, status } = migrator;
  if (!spec?.releaseLabel || labelledReleaseOf(pod, spec) !== undefined) return undefined;
  const caughtUp = spec.releaseLabel === status.releaseLabel;
  if (caughtUp ? entryOf(status, releaseOf(pod, spec))?.unlabelled : startsAtOnce(pod, migrator)) return undefined;
  return (
    `the pod has no label ${spec.releaseLabel}, which names its release for the Migrator ${metadata.name} ` +
    '(spec.releaseLabel); add the label to its template, or narrow the selector'
  );
}

export function whyFenced({ metadata: { name, namespace } }: Migrator, release: string): string {
  return (
    'a later release has fenced it, by its post step or an exclusive migration, since its code may not fit the schema any more; roll forward, ' +
    `or let it start anyway: podtender migrations allow -n ${namespace} ${name} --release ${shellQuote(release)}`
  );
}

/**
 * Why a pod of this release may not start; undefined when it may. Anyone in the cluster can ask, so this quotes nothing
 * of the Migrator.
 */
export function whyWaiting(migrator: Migrator | undefined, release: string, revision?: string): string | undefined {
  if (!migrator)
    return 'there is no such Migrator; apply it, or remove the annotation that requires it and replace this pod';
  if (mayStart(migrator.status, release, revision)) return undefined;
  if (fencedBy(migrator.status, release)) return whyFenced(migrator, release);
  if (migrator.status.exclusive && isCovered(migrator.status, release, revision))
    return 'no pod starts until an exclusive migration has succeeded or is rolled back';
  if (!specIsFor(migrator, release)) return "the Migrator's spec is for another release, by spec.forRelease";
  return whyUnmigrated(migrator, release);
}

function whileRunning(job: string, isCurrent: boolean, { status }: Migrator): string {
  if (!isCurrent) return `the Job ${job} is running for another release, which goes first`;
  const settling = Date.now() < Date.parse(status.settling?.until ?? '');
  return `the Job ${job} ${settling ? 'starts once the rollout has settled' : 'is running'}`;
}

const WAITS_BY_REASON: Partial<Record<string, string>> = {
  WaitingForPostStep: 'the post step of the release before it goes first',
  WaitingForPrerequisite: 'the migration waits for what its spec.after names; `podtender migrations` says what',
  StoppingPods: 'the migration is exclusive, and waits for the old pods to stop',
};

function whyUnmigrated(migrator: Migrator, release: string): string {
  const { metadata, status } = migrator;
  const job = jobName(metadata.name);
  const reason = progressOf(migrator)?.reason;
  const isCurrent = (status.release ?? release) === release;
  if (entryOf(status, release)?.rolledBack && !isCurrent)
    return 'its release was rolled back before it was migrated; delete this pod, or its Job';
  const before = WAITS_BY_REASON[reason ?? ''];
  if (before) return before;
  if (reason === 'MigrationsRunning') return whileRunning(job, isCurrent, migrator);
  if (entryOf(status, release)?.result === 'Failed' || (isCurrent && reason === 'MigrationsFailed')) {
    return `the Job ${job} failed; fix the cause, then run \`podtender migrations retry ${metadata.name}\``;
  }
  if (reason === 'Error' || reason === 'CreateError') {
    return `no Job can be made; \`kubectl describe migrator ${metadata.name}\` says why`;
  }
  return 'the migration-runner has not started its Job yet';
}
