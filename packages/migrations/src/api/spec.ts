// What a Migrator's spec asks its Jobs to do, and for which release.
import { hash } from 'node:crypto';
import { isWrittenAs } from '../releases/release.ts';
import type { Migrator } from './migrator.ts';
import type { PostStep, Work } from './work.ts';

const digest = (...parts: unknown[]): string => hash('sha256', JSON.stringify(parts)).slice(0, 12);

export function workOf({ spec: { image, command, args, job } = {} }: Migrator): Work {
  return { image, command, args, env: job?.env, envFrom: job?.envFrom };
}

/** `spec.post`, with what it leaves to the rest of the spec filled in. */
export function postStepOf(migrator: Migrator): PostStep | undefined {
  const post = migrator.spec?.post;
  if (!post) return undefined;
  const first = workOf(migrator);
  // The migration's arguments are not meant for another command.
  const args = post.args ?? (post.command && first.args ? [] : first.args);
  return { ...first, ...post, args };
}

/** Hashes what a Job runs: its image, command, arguments and environment. */
export function specHashOf({ image, command, args, env, envFrom }: Work): string {
  return digest(image, command, args, env, envFrom);
}

/** Hashes what a Job runs, and everything else in the spec that shapes the Job. */
export function jobHashOf({ spec = {} }: Migrator, work: Work): string {
  const { container, templateSelector, labels, annotations, job } = spec;
  const shaping = { ...job, env: undefined, envFrom: undefined, keep: undefined };
  return digest(specHashOf(work), container, templateSelector, labels, annotations, shaping);
}

/** Without `forRelease` a spec is for every release. `forRelease` may name a release by its release-id alone. */
export function specIsFor({ spec }: Pick<Migrator, 'spec'>, release: string): boolean {
  return !spec?.forRelease || isWrittenAs(release, spec.forRelease) || release.endsWith(`#${spec.forRelease}`);
}
