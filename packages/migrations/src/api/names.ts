import { hash } from 'node:crypto';

// Pod annotations. The first two are migrations-operator's.
export const NO_WAIT = 'migrations.coderanger.net/no-wait';
export const REQUIRED = 'migrations.coderanger.net/required';
/** A JSON object from each Migrator's name to the release that the pod waits for. */
export const RELEASES = 'podtender.io/releases';
/** Tells apart releases that share an image tag. */
export const RELEASE_ID = 'podtender.io/release-id';
/** Makes the migration of the pod's release exclusive. */
export const EXCLUSIVE = 'podtender.io/exclusive';

/** Set on an old pod or ReplicaSet to wake its controller, which then retries the refused rollout step at once. */
export const RESUMED = 'podtender.io/rollout-resumed';

export const GATE = 'podtender.io/migration';
export const WAITER_PREFIX = 'migrate-wait-';
/** A label on the pods of every migration Job. */
export const MIGRATION_POD = 'podtender.io/migration-job';
export const JOB_SUFFIX = '-migrations';
export const POST_JOB_SUFFIX = '-post';
export const JOB_CONTAINER = 'migrations';

const MAX_LABEL = 63;
const HASH_LENGTH = 8;

/** The name itself if it is a DNS label with `room` to spare; otherwise its start and a hash of all of it. */
function fitted(name: string, room: number): string {
  const length = MAX_LABEL - room;
  if (name.length <= length && !name.includes('.')) return name;
  const start = name.replaceAll('.', '-').slice(0, length - HASH_LENGTH - 1);
  return `${start}-${hash('sha256', name).slice(0, HASH_LENGTH)}`;
}

export function waiterName(migrator: string): string {
  return WAITER_PREFIX + fitted(migrator, WAITER_PREFIX.length);
}

export function jobName(migrator: string, suffix: string = JOB_SUFFIX): string {
  // Unlike a container's, a Job's name may have dots.
  return (migrator.length + suffix.length <= MAX_LABEL ? migrator : fitted(migrator, suffix.length)) + suffix;
}

export function postJobName(migrator: string): string {
  return jobName(migrator, POST_JOB_SUFFIX);
}

export function labelValue(migrator: string): string {
  return migrator.length <= MAX_LABEL ? migrator : fitted(migrator, 0);
}
