import { messageOf } from '@podtender/async';
import { isApiError, pathOf, PODS, type Kube } from '@podtender/kube';
import * as z from 'zod';
import type { NodeContext } from './context.ts';
import type { PodIdentity, Staged, Target } from './records.ts';

const podSchema = z.object({
  metadata: z.object({
    uid: z.string(),
    deletionTimestamp: z.string().optional(),
    ownerReferences: z.array(z.object({ controller: z.boolean().optional() })).optional(),
  }),
});

/** Evicts the pods of failed volumes, since only a new pod gets a new mount. */
export class Evictions {
  readonly #settled = new WeakSet<Target>();
  readonly #refused = new WeakSet<Target>();

  constructor(
    private readonly kube: Kube,
    private readonly context: NodeContext,
  ) {}

  /** Tries once to evict the target's pod. Called repeatedly while the failed target is mounted. */
  async replace(staged: Staged, target: Target): Promise<void> {
    const { events, log } = this.context;
    if (!target.pod || this.#settled.has(target)) return;
    try {
      if (await this.#evict(target.pod)) {
        const message = 'Evicted the pod, so that its replacement mounts the disk again';
        events.ofTarget(staged, target, { what: 'evicted', reason: 'VolumeFailedPodEvicted', message });
      }
      this.#settled.add(target);
    } catch (error) {
      if (this.#refused.has(target)) return;
      this.#refused.add(target);
      const message = `The pod is evicted as soon as it can be: ${messageOf(error)}`;
      if (isApiError(error, 429))
        events.ofTarget(staged, target, { what: 'eviction-waiting', reason: 'VolumeFailedEvictionWaiting', message });
      else log.warn({ pod: target.pod }, message);
    }
  }

  /** Returns false, without evicting, if the pod is already being deleted or has no controller to recreate it. */
  async #evict({ namespace, name, uid }: PodIdentity): Promise<boolean> {
    const path = pathOf(PODS, namespace, name);
    const { metadata } = (await this.kube.get(path, podSchema)) ?? {};
    if (metadata?.uid !== uid || metadata.deletionTimestamp) return false;
    if (!metadata.ownerReferences?.some(({ controller }) => controller)) return false;
    const body = {
      apiVersion: 'policy/v1',
      kind: 'Eviction',
      metadata: { namespace, name },
      deleteOptions: { preconditions: { uid } },
    };
    await this.kube.send({ method: 'POST', path: `${path}/eviction`, body });
    return true;
  }
}
