// Whether a release that has been applied has come up.
import { formatDuration, waitFor } from '@podtender/async';
import type { Verdict } from '@podtender/diagnosis';
import { targetsIn, type Manifest } from '../check/manifests.ts';
import { hasFailed, printResults } from '../check/result.ts';
import { checkWebhook } from '../check/webhook.ts';
import type { ClusterSession } from '../connect.ts';
import { withEvidence } from '../explain/evidence.ts';
import { Installation } from '../explain/installation.ts';
import { printAnswer } from '../explain/render.ts';
import { warn } from '../output.ts';
import { followRollouts } from '../rollouts.ts';
import type { ReleaseName } from './helm.ts';

/** The image has just been pushed, so a node that cannot pull it for this long never will. */
const PULL_PATIENCE_MS = 45_000;
/** The injector needs a moment to publish its certificate, and the node to route to it. */
const WEBHOOK_PATIENCE_MS = 60_000;

/** A node that is down is no fault of the release. */
function lacksOnlyNodes({ explanation: { kind, findings } }: Verdict): boolean {
  return (
    kind === 'daemonset' &&
    findings.length > 0 &&
    findings.every(({ cause, link }) => link ?? cause === 'node-not-ready')
  );
}

/** Throws, after printing the cause, unless every pod is up and the API server reaches the webhook. */
export async function untilWorking(
  release: ReleaseName,
  objects: Manifest[],
  { kube, signal }: ClusterSession,
  timeoutMs: number,
): Promise<void> {
  const podtender = new Installation({}, []);
  const endings = await followRollouts(targetsIn(objects, release.namespace), {
    ...{ kube, podtender, signal, timeoutMs, tell: warn },
    isGoodEnough: lacksOnlyNodes,
    patienceFor: ({ cause }) => (cause === 'container-waiting' ? PULL_PATIENCE_MS : Infinity),
  });
  signal.throwIfAborted();
  const unwell = endings.filter(({ outcome }) => outcome !== 'done' && outcome !== 'abandoned');
  // The services wait for NATS, so its trouble is the root of theirs.
  const first = unwell.find(({ target }) => target.kind === 'statefulset') ?? unwell[0];
  if (first) {
    const { reader } = podtender.sourcesIn(kube, first.target.namespace, signal);
    printAnswer(
      await withEvidence(
        { explanation: first.verdict.explanation, podUids: [] },
        { reader, bus: undefined, notes: [] },
      ),
    );
    throw new Error(
      `${first.target.kind}/${first.target.name} did not come up${first.outcome === 'timed-out' ? ` within ${formatDuration(timeoutMs)}` : ''}`,
    );
  }
  let result = await checkWebhook(kube, release);
  const answers = async (): Promise<boolean> => !hasFailed([(result = await checkWebhook(kube, release))]);
  if (hasFailed([result]))
    await waitFor('the webhook', answers, {
      timeoutMs: Math.min(timeoutMs, WEBHOOK_PATIENCE_MS),
      intervalMs: 1000,
      signal,
    }).catch(() => signal.throwIfAborted());
  printResults([result]);
  if (hasFailed([result])) throw new Error('the API server cannot reach the webhook');
}
