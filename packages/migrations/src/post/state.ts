// The states of one release's post step, and the only function that moves between them.
//
//   Waiting -> Running -> Succeeded or Failed
//      '----> Superseded or Skipped
//
// Only a request leads from an end back to Waiting. The bus carries `state` alone, so every other field is optional.
import * as z from 'zod';
import { timestamp } from '../api/time.ts';
import { postStepSchema, type PostStep } from '../api/work.ts';

const text = z.string().optional();
/** A copy of what the release's spec gave, since the spec may have moved on when the step is due. */
const step = postStepSchema.optional();
/** The releases that this try has fenced, and when the admissions that began before that are over. */
const fence = z.object({ releases: z.array(z.string()), drainedAt: text }).optional();
const common = z.object({ approvedBy: text, jobUID: text, time: text });

export const postSchema = z.discriminatedUnion('state', [
  common.extend({
    state: z.literal('Waiting'),
    step,
    fence,
    /** The copy was made after the migration, so it may be meant for a release that is yet to come. */
    addedLater: z.boolean().optional(),
    /** When the last pod of an older release was found to be gone. */
    clearSince: text,
  }),
  common.extend({ state: z.literal('Running'), step, fence, clearSince: text }),
  common.extend({ state: z.literal('Failed'), step, message: text }),
  common.extend({ state: z.enum(['Succeeded', 'Skipped', 'Superseded']), message: text }),
]);
export type Post = z.infer<typeof postSchema>;
export type WaitingPost = Extract<Post, { state: 'Waiting' }>;
type RunningPost = Extract<Post, { state: 'Running' }>;

export type PostEvent =
  | { type: 'planned'; step: PostStep; addedLater?: boolean | undefined }
  | { type: 'cancelled' }
  | { type: 'superseded'; message: string }
  | { type: 'oldPods'; left: boolean }
  | { type: 'approved'; by: string }
  | { type: 'fenced'; releases: string[] }
  | { type: 'draining'; ms: number }
  /** The step has something to wait for again, so its fence is lifted. */
  | { type: 'blocked' }
  | { type: 'started'; jobUID: string }
  /** Its Job has not begun, and is to be deleted. */
  | { type: 'withdrawn' }
  | { type: 'succeeded'; didNothing: boolean }
  | { type: 'failed'; message: string | undefined }
  | { type: 'jobDeleted' }
  | { type: 'retry'; step: PostStep; by: string }
  | { type: 'skip'; by: string };

export interface PostTransition {
  /** Undefined when the release has no such step. */
  post: Post | undefined;
  fence?: string[] | undefined;
  unfence?: string[] | undefined;
}

const JOB_DELETED = 'its Job was deleted before it was seen to end, so it may have run in whole or in part';

function ended(
  post: Post | undefined,
  state: 'Succeeded' | 'Skipped' | 'Superseded',
  message: string | undefined,
  now: number,
): Post {
  return { state, message, approvedBy: post?.approvedBy, jobUID: post?.jobUID, time: timestamp(now) };
}

/** The fence stays, since the step may be half done. */
function failed({ step, approvedBy, jobUID }: RunningPost, message: string | undefined, now: number): PostTransition {
  return { post: { state: 'Failed', step, approvedBy, jobUID, message, time: timestamp(now) } };
}

function whileWaiting(post: WaitingPost, event: PostEvent, now: number): PostTransition {
  const unfence = post.fence?.releases;
  const { step, fence, approvedBy, clearSince } = post;
  switch (event.type) {
    case 'planned':
      return { post: { ...post, step: event.step } };
    case 'retry':
      return { post: { ...post, step: event.step, addedLater: undefined } };
    case 'approved':
      return { post: { ...post, approvedBy: event.by, addedLater: undefined } };
    case 'oldPods':
      return { post: { ...post, clearSince: event.left ? undefined : (clearSince ?? new Date(now).toISOString()) } };
    case 'fenced':
      return { post: { ...post, fence: { releases: event.releases } }, fence: event.releases };
    case 'draining':
      return { post: { ...post, fence: fence && { ...fence, drainedAt: new Date(now + event.ms).toISOString() } } };
    case 'blocked':
      return { post: { ...post, fence: undefined }, unfence };
    case 'started':
      return {
        post: { state: 'Running', step, fence, approvedBy, clearSince, jobUID: event.jobUID, time: timestamp(now) },
      };
    case 'jobDeleted':
      return { post: { ...post, jobUID: undefined } };
    case 'cancelled':
      return { post: undefined, unfence };
    case 'superseded':
      return { post: ended(post, 'Superseded', event.message, now), unfence };
    case 'skip':
      return { post: ended(post, 'Skipped', `${event.by} asked to skip it`, now), unfence };
    case 'withdrawn':
    case 'succeeded':
    case 'failed':
      return { post };
  }
}

/** `planned`, `cancelled`, `withdrawn`, `retry` and `skip` come only while its Job has not begun. */
function whileRunning(post: RunningPost, event: PostEvent, now: number): PostTransition {
  const unfence = post.fence?.releases;
  // The Job is remembered until it is gone, in case it begins after all.
  const waiting = { ...post, state: 'Waiting' } as const;
  if (event.type === 'succeeded')
    return event.didNothing
      ? { post: ended(post, 'Succeeded', 'no-op', now), unfence }
      : { post: ended(post, 'Succeeded', undefined, now) };
  if (event.type === 'failed') return failed(post, event.message, now);
  if (event.type === 'jobDeleted') return failed(post, JOB_DELETED, now);
  if (event.type === 'planned') return { post: { ...post, step: event.step } };
  if (event.type === 'withdrawn') return { post: waiting };
  return /^(retry|skip|cancelled)$/.test(event.type) ? whileWaiting(waiting, event, now) : { post };
}

/** An event that means nothing in a state leaves it as it is. */
export function transition(post: Post | undefined, event: PostEvent, now: number): PostTransition {
  if (post?.state === 'Waiting') return whileWaiting(post, event, now);
  if (post?.state === 'Running') return whileRunning(post, event, now);
  if (!post && event.type === 'planned')
    return { post: { state: 'Waiting', step: event.step, addedLater: event.addedLater } };
  if (!post && event.type === 'superseded') return { post: ended(post, 'Superseded', event.message, now) };
  // A requested retry waits for neither the delay nor approval.
  if (post && event.type === 'retry')
    return {
      post: { state: 'Waiting', step: event.step, approvedBy: event.by, clearSince: new Date(0).toISOString() },
    };
  if (post?.state === 'Failed' && event.type === 'skip')
    return { post: ended(post, 'Skipped', `${event.by} asked to skip it`, now) };
  return { post };
}
