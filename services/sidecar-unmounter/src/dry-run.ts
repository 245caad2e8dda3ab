import type { Outcome, Reporter, ServiceContext } from '@podtender/service';
import type { Settings } from './config.ts';
import { readPod } from './live-pod.ts';
import { plan } from './plan.ts';
import type { PodIdentity } from './pod-key.ts';
import { wouldGiveUp, wouldStop } from './reports.ts';

const MAX_REMEMBERED = 50_000;

/** Makes the same plan as the unmounter, and only tells of it, once for each container. */
export class DryRun {
  readonly #told = new Set<string>();

  constructor(
    private readonly context: ServiceContext<Settings>,
    private readonly reporter: Reporter,
  ) {}

  async reconcile(identity: PodIdentity, signal: AbortSignal): Promise<Outcome> {
    const pod = await readPod(this.context.kube, identity, signal);
    const { optOutLabel } = this.context.settings;
    for (const step of plan({ pod, claims: [], attemptOn: () => undefined, optOutLabel, now: Date.now() })) {
      if (!('sidecar' in step) || this.#told.has(step.sidecar.containerID)) continue;
      if (this.#told.size >= MAX_REMEMBERED) this.#told.clear();
      this.#told.add(step.sidecar.containerID);
      const subject = { pod: identity, ...step.sidecar };
      await this.reporter.report(
        step.do === 'stop' ? wouldStop(subject, step.stop.method) : wouldGiveUp(subject, step.why),
      );
    }
    return undefined;
  }
}
