// What users are told of a Migrator, as Events and on the bus.
import type { MIGRATION_EVENT_KINDS, MigrationEventData } from '@podtender/contracts';
import { whyFenced } from './admission/start.ts';
import { HISTORY_PRUNED, type PostProgress, type Progress } from './api/conditions.ts';
import type { MigratorStatus, Request } from './api/migrator.ts';
import { specHashOf, workOf } from './api/spec.ts';
import type { Context } from './context.ts';
import type { Run } from './job/run.ts';
import { untakenChange } from './post/observe.ts';
import type { Post } from './post/state.ts';
import { migrationOf } from './pre/observe.ts';
import { lateChange } from './pre/progress.ts';
import { entryOf, fencedBy, isCovered, isMigrated, mainEntryOf } from './releases/history.ts';

/** Something to tell users, once for each `series`. */
export interface Notice {
  what: (typeof MIGRATION_EVENT_KINDS)[number];
  series: string;
  message: string;
  data: MigrationEventData;
}

function runNotices(run: Run | undefined, { status }: Context, isPost = false): Notice[] {
  if (!run || run.phase === 'unstarted') return [];
  const { name, uid, release, phase, detail, model } = run;
  const notice = (what: 'started' | 'succeeded' | 'failed', message: string): Notice => ({
    what: isPost ? `post-${what}` : what,
    series: uid,
    message,
    data: { release, job: name },
  });
  const started = notice('started', `Started the Job ${name} for ${release}${model ? `, modelled on ${model}` : ''}`);
  if (phase === 'running') return [started];
  const failure = notice('failed', `The Job ${name} failed for ${release}: ${detail ?? ''}`);
  if (isPost)
    return [
      started,
      phase === 'failed' ? failure : notice('succeeded', `The Job ${name} ran the post step of ${release}`),
    ];
  const isFinal = migrationOf(status, release)?.state !== 'Retrying';
  if (phase === 'failed') return [started, isFinal ? failure : { ...failure, what: 'try-failed' }];
  const counted = isMigrated(status, release) && mainEntryOf(status, release)?.jobUID === uid;
  const overtaken = `The deploy or the spec changed while the Job ${name} ran, so it does not count for ${release}`;
  return [
    started,
    counted
      ? notice('succeeded', `The Job ${name} migrated ${release}`)
      : { ...notice('succeeded', overtaken), what: 'replaced' },
  ];
}

function podNotices({ selected, wanted, migrator, status }: Context): Notice[] {
  const unheld = selected.filter(
    ({ state, release, revision }) => state === 'unheld' && !isCovered(status, release, revision),
  );
  const held = selected.filter(
    ({ state, release }) =>
      state === 'waiting' && fencedBy(status, release) && wanted.some((want) => want.release === release),
  );
  const notices = (
    these: typeof selected,
    what: Notice['what'],
    words: (pod: string, release: string) => string,
  ): Notice[] =>
    [...new Map(these.map(({ release, pod }) => [release, pod.metadata.name]))].map(([release, pod]) => ({
      what,
      series: release,
      message: words(pod, release),
      data: { release },
    }));
  return [
    ...notices(
      unheld,
      'unheld',
      (pod, release) =>
        `The pod ${pod} started with no waiter, before ${release} was migrated. It was made before the Migrator ` +
        `${migrator.metadata.name}, or unseen by the injector; annotate its template with migrations.coderanger.net/required: "true"`,
    ),
    ...notices(held, 'held', (pod, release) => `The pod ${pod} of ${release} is held: ${whyFenced(migrator, release)}`),
  ];
}

type Change = [what: Notice['what'], message: string];

function fenceOf(post: Post | undefined): string[] | undefined {
  return post && 'fence' in post ? post.fence?.releases : undefined;
}

function changeOf(
  release: string,
  before: Post | undefined,
  post: Post | undefined,
  status: MigratorStatus,
): Change | undefined {
  const step = `the post step of ${release}`;
  if (post?.state === 'Superseded' && before?.state !== post.state)
    return ['post-superseded', `The post step of ${release} will not run: ${post.message ?? ''}`];
  const [were, are] = [fenceOf(before), fenceOf(post)];
  if (are?.length && !were) return ['fenced', `Fenced ${are.join(', ')} for ${step}`];
  if (are || !were?.length || were.some((each) => fencedBy(status, each))) return undefined;
  const why = post?.state === 'Succeeded' ? 'had nothing to do' : 'has not begun';
  return ['unfenced', `Lifted the fence on ${were.join(', ')}: ${step} ${why}`];
}

/** Notices for this reconcile's changes to post steps and their fences. */
function changeNotices({ migrator, status }: Context): Notice[] {
  const series = migrator.metadata.resourceVersion ?? '';
  return (status.history ?? []).flatMap(({ release, post }) => {
    const change = changeOf(release, entryOf(migrator.status, release)?.post, post, status);
    return change ? { what: change[0], series, message: change[1], data: { release } } : [];
  });
}

const GRANTED: Record<Request['action'], Notice['what']> = {
  retry: 'retried',
  'retry-post': 'retried',
  rerun: 'retried',
  'rerun-post': 'retried',
  skip: 'skipped',
  'skip-post': 'skipped',
  approve: 'approved',
  allow: 'allowed',
};

function answerNotices({ migrator, status: { lastRequest: answer }, options: { request } }: Context): Notice[] {
  // Report an answer only in the reconcile that records it, or its Event would be recreated once it had expired.
  if (!request || !answer || answer.id === migrator.status.lastRequest?.id) return [];
  const what = answer.accepted ? GRANTED[request.action] : 'refused';
  return [{ what, series: answer.id, message: answer.message, data: { release: request.release, by: request.by } }];
}

const TOLD_BY_REASON: Partial<Record<string, Notice['what']>> = {
  Error: 'invalid',
  StaleJob: 'replaced',
  CreateError: 'create-failed',
};

export function noticeOf(progress: Progress | PostProgress | undefined): Notice[] {
  const what = TOLD_BY_REASON[progress?.reason ?? ''];
  if (!what || !progress) return [];
  return [{ what, series: progress.message, message: progress.message, data: { release: progress.release } }];
}

export function noticesOf(context: Context): Notice[] {
  const { migrator, run, postRun } = context;
  const late = lateChange(context);
  const notices = [
    ...runNotices(run, context),
    ...runNotices(postRun, context, true),
    ...podNotices(context),
    ...changeNotices(context),
    ...answerNotices(context),
  ];
  if (late) {
    const series = `${late.release} ${specHashOf(workOf(migrator))}`;
    notices.push({ what: 'spec-changed', series, message: late.message, data: { release: late.release } });
  }
  const untaken = untakenChange(context);
  if (untaken) notices.push({ what: 'spec-changed', series: untaken, message: untaken, data: {} });
  if (migrator.crd === 'no-history')
    notices.push({ what: 'history-pruned', series: '', message: HISTORY_PRUNED, data: {} });
  return notices;
}
