// What users are told of a Migrator, as Events and on the bus.
import type { MIGRATION_EVENT_KINDS, MigrationEventData } from '@podtender/contracts';
import { HISTORY_PRUNED, type PostProgress, type Progress } from './conditions.ts';
import { entryOf, fencedBy, isMigrated } from './history.ts';
import type { Run } from './job.ts';
import { lateChange } from './migration-step.ts';
import { keepsHistory, type MigratorStatus, type Post, type Request } from './migrator.ts';
import { untakenChange } from './post-record.ts';
import { ranWrongSpec } from './record.ts';
import type { Scene } from './scene.ts';
import { specHashOf, workOf } from './spec.ts';
import { whyFenced } from './waiting.ts';

/** Something to tell users, once for each `series`. */
export interface Notice {
  what: (typeof MIGRATION_EVENT_KINDS)[number];
  series: string;
  message: string;
  data: MigrationEventData;
}

function runNotices(run: Run | undefined, scene: Scene, isPost = false): Notice[] {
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
  if (phase === 'failed') return [started, notice('failed', `The Job ${name} failed for ${release}: ${detail ?? ''}`)];
  if (isPost) return [started, notice('succeeded', `The Job ${name} ran the post step of ${release}`)];
  const outdated = `The spec changed while the Job ${name} ran, so ${release} waits for the new one to run`;
  return !isMigrated(scene.status, release) && ranWrongSpec(run, scene)
    ? [started, { ...notice('succeeded', outdated), what: 'replaced' }]
    : [started, notice('succeeded', `The Job ${name} migrated ${release}`)];
}

function podNotices({ members, migrator, status }: Scene): Notice[] {
  const unheld = members.filter(({ state, release }) => state === 'unheld' && !isMigrated(status, release));
  const held = members.filter(({ state, release }) => state === 'waiting' && fencedBy(status, release));
  const notices = (
    these: typeof members,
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

function changeOf(
  release: string,
  before: Partial<Post>,
  post: Partial<Post>,
  status: MigratorStatus,
): Change | undefined {
  const step = `the post step of ${release}`;
  if (post.state === 'Superseded' && before.state !== post.state)
    return ['post-superseded', `The post step of ${release} will not run: ${post.message ?? ''}`];
  if (post.fence?.releases.length && !before.fence)
    return ['fenced', `Fenced ${post.fence.releases.join(', ')} for ${step}`];
  const wereFenced = (!post.fence && before.fence?.releases) || [];
  if (wereFenced.length === 0 || wereFenced.some((each) => fencedBy(status, each))) return undefined;
  const why = post.state === 'Succeeded' ? 'had nothing to do' : 'has not begun';
  return ['unfenced', `Lifted the fence on ${wereFenced.join(', ')}: ${step} ${why}`];
}

/** These are told as they happen. */
function changeNotices({ migrator, status }: Scene): Notice[] {
  const series = migrator.metadata.resourceVersion ?? '';
  return (status.history ?? []).flatMap(({ release, post = {} }) => {
    const change = changeOf(release, entryOf(migrator.status, release)?.post ?? {}, post, status);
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

function answerNotices({ migrator, status: { lastRequest: answer }, options: { request } }: Scene): Notice[] {
  // An answer is told while it is new: an Event that has expired would otherwise be made again.
  if (!request || !answer || answer.id === migrator.status?.lastRequest?.id) return [];
  if (!answer.accepted && !keepsHistory(migrator)) return [];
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

export function noticesOf(scene: Scene): Notice[] {
  const { migrator, run, postRun } = scene;
  const late = lateChange(scene);
  const notices = [
    ...runNotices(run, scene),
    ...runNotices(postRun, scene, true),
    ...podNotices(scene),
    ...changeNotices(scene),
    ...answerNotices(scene),
  ];
  if (late) {
    const series = `${late.release} ${specHashOf(workOf(migrator))}`;
    notices.push({ what: 'spec-changed', series, message: late.message, data: { release: late.release } });
  }
  const untaken = untakenChange(scene);
  if (untaken) notices.push({ what: 'spec-changed', series: untaken, message: untaken, data: {} });
  if (!keepsHistory(migrator)) notices.push({ what: 'history-pruned', series: '', message: HISTORY_PRUNED, data: {} });
  return notices;
}
