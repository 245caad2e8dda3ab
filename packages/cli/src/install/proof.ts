// Whether a release that has been applied has come up.
import { formatDuration, waitFor } from '@podtender/async';
import { listed, TYPES, workloadSchema, type Finding, type Target, type Verdict } from '@podtender/diagnosis';
import { pathOf, type Kube } from '@podtender/kube';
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
import { isReady, podsOfRelease } from './release-pods.ts';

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

/** The uids of the release's pods that are not ready. */
export async function failingPods(kube: Kube, release: ReleaseName): Promise<string[]> {
  return (await podsOfRelease(kube, release)).flatMap((pod) => (isReady(pod) ? [] : pod.metadata.uid));
}

/** Whether the rollout is over, and no more pods are unavailable than these. */
async function lacksAtMost(count: number, { kind, namespace, name }: Target, kube: Kube): Promise<boolean> {
  const { spec, status } = await kube.read({ path: pathOf(TYPES[kind], namespace, name) }, workloadSchema);
  const [wanted = 0, updated = 0, available = 0] =
    kind === 'daemonset'
      ? [status.desiredNumberScheduled, status.updatedNumberScheduled, status.numberAvailable]
      : [spec.replicas, status.updatedReplicas, status.availableReplicas];
  return (spec.updateStrategy?.type === 'OnDelete' || updated >= wanted) && available + count >= wanted;
}

/** Judges an upgrade by its own pods, and not by those that were failing before it. */
class UpgradeReview {
  /** The findings that are only about such pods. */
  readonly excused = new WeakSet<Finding>();

  constructor(
    private readonly kube: Kube,
    private readonly release: ReleaseName,
    private readonly alreadyFailing: string[],
  ) {}

  async review(verdict: Verdict, target: Target): Promise<Verdict> {
    if (lacksOnlyNodes(verdict)) return { ...verdict, outcome: 'done' };
    const { findings } = verdict.explanation;
    if (this.alreadyFailing.length === 0 || findings.length === 0) return verdict;
    // Findings name pods, and a StatefulSet gives a new pod the name of the old one.
    const old = (await podsOfRelease(this.kube, this.release)).flatMap(({ metadata: { uid, name } }) =>
      this.alreadyFailing.includes(uid) ? name : [],
    );
    for (const finding of findings)
      if (finding.pods?.length && finding.pods.every((pod) => old.includes(pod))) this.excused.add(finding);
    const own = findings.filter((finding) => !this.excused.has(finding));
    if (own.length > 0) return { ...verdict, outcome: own.some(({ final }) => final) ? 'failed' : 'waiting' };
    const count = new Set(findings.flatMap(({ pods = [] }) => pods)).size;
    return { ...verdict, outcome: (await lacksAtMost(count, target, this.kube)) ? 'done' : 'waiting' };
  }
}

/** Throws, after printing the cause, unless every pod is up and the API server reaches the webhook. */
export async function untilWorking(
  release: ReleaseName,
  objects: Manifest[],
  { kube, signal }: ClusterSession,
  { timeoutMs, alreadyFailing = [] }: { timeoutMs: number; alreadyFailing?: string[] },
): Promise<void> {
  const podtender = new Installation({}, []);
  const upgrade = new UpgradeReview(kube, release, alreadyFailing);
  const endings = await followRollouts(targetsIn(objects, release.namespace), {
    ...{ kube, podtender, signal, timeoutMs, tell: warn },
    review: (verdict, target) => upgrade.review(verdict, target),
    patienceFor: (finding) =>
      finding.cause === 'container-waiting' && !upgrade.excused.has(finding) ? PULL_PATIENCE_MS : Infinity,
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
  for (const finding of endings.flatMap(({ verdict }) => verdict.explanation.findings)) {
    if (upgrade.excused.has(finding))
      warn(`note: ${listed(finding.pods ?? [])} failed before this upgrade, and still does: ${finding.why}`);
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
