// What Helm's and Argo CD's annotations say about when an object is applied.
import type { InputObject } from '../manifest-files.ts';

const HELM = 'helm.sh/hook';
const ARGO_CD = 'argocd.argoproj.io/hook';
export const SYNC_WAVE = 'argocd.argoproj.io/sync-wave';

function listIn({ body }: InputObject, ...keys: string[]): string[] {
  return Object.entries(body.metadata.annotations)
    .filter(([key]) => keys.includes(key.toLowerCase()))
    .flatMap(([, value]) => value.split(','))
    .map((word) => word.trim())
    .filter(Boolean);
}

/** The object's hooks as they are written, such as `pre-upgrade` or `PreSync`. */
export function hooksOf(object: InputObject): string[] {
  return listIn(object, HELM, ARGO_CD);
}

/**
 * When a Job runs: `before` or `after` an upgrade's rollout, on `install` alone, as a `plain` part of the deploy, or
 * `never` in a deploy, as a test or a delete hook.
 */
export type Timing = 'before' | 'plain' | 'after' | 'install' | 'never';

export function timingOf(object: InputObject): Timing {
  const has = (pattern: RegExp): boolean => hooksOf(object).some((hook) => pattern.test(hook));
  if (has(/^(pre-upgrade|presync)$/i)) return 'before';
  if (has(/^(post-upgrade|postsync)$/i)) return 'after';
  if (has(/^(pre|post)-install$/i)) return 'install';
  return hooksOf(object).length === 0 || has(/^sync$/i) ? 'plain' : 'never';
}

/** Whether the object is there whenever a Migrator's Job may run: from the first install on, and between deploys. */
export function isAlwaysPresent(object: InputObject): boolean {
  const hooks = hooksOf(object).map((hook) => hook.toLowerCase());
  const policies = listIn(object, `${HELM}-delete-policy`, `${ARGO_CD}-delete-policy`);
  const isEarly = hooks.includes('presync') || (hooks.includes('pre-install') && hooks.includes('pre-upgrade'));
  return hooks.length === 0 || (isEarly && !policies.some((policy) => /^hook-?(succeeded|failed)$/i.test(policy)));
}

/** Matches Helm's and Argo CD's annotations, which charts often put on the hook's pod as well. */
export function isHookAnnotation(key: string): boolean {
  return /^(helm\.sh|argocd\.argoproj\.io)\//i.test(key);
}
