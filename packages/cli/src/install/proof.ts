// Whether a release that has been applied has come up.
import { formatDuration, waitFor } from '@podtender/async';
import {
  kindOf,
  listed,
  TYPES,
  workloadSchema,
  type Explanation,
  type Finding,
  type Verdict,
} from '@podtender/diagnosis';
import { pathOf, type Kube } from '@podtender/kube';
import { targetsIn, type Manifest } from '../check/manifests.ts';
import { hasFailed, printResults } from '../check/result.ts';
import { checkWebhook } from '../check/webhook.ts';
import type { ClusterSession } from '../connect.ts';
import { withEvidence } from '../explain/evidence.ts';
import { Installation } from '../explain/installation.ts';
import { printAnswer } from '../explain/render.ts';
import { warn } from '../output.ts';
import { follow } from '../waiting/follow.ts';
import { printChanges, type Progress } from '../waiting/progress.ts';
import type { ReleaseName } from './helm.ts';
import { isReady, podsOfRelease } from './release-pods.ts';

/** The image has just been pushed, so a node that cannot pull it for this long never will. */
const PULL_TIMEOUT_MS = 45_000;
/** The injector needs a moment to publish its certificate, and the node to route to it. */
const WEBHOOK_TIMEOUT_MS = 60_000;
/** The services have readiness probes, so this only covers one that crashes as soon as it is ready. */
const STABLE_FOR_MS = 1000;
/** A normal start has failed mounts and probes for about this long, and showing them would only alarm. */
const NORMAL_START_MS = 60_000;

function quietAtFirst(progress: Progress): Progress {
  const until = performance.now() + NORMAL_START_MS;
  return {
    ...progress,
    show: (lines) => progress.show(lines.filter(({ outcome }) => outcome !== 'waiting' || performance.now() > until)),
  };
}

/** Whether a DaemonSet lacks pods only on nodes that are down, which is no fault of the release. */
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

/** Whether the rollout is over, with at most `count` pods unavailable. */
async function lacksAtMost(count: number, { kind, namespace, name }: Explanation, kube: Kube): Promise<boolean> {
  const path = pathOf(TYPES[kindOf(kind) ?? 'deployment'], namespace, name);
  const { spec, status } = await kube.read({ path }, workloadSchema);
  const [wanted = 0, updated = 0, available = 0] =
    kind === 'daemonset'
      ? [status.desiredNumberScheduled, status.updatedNumberScheduled, status.numberAvailable]
      : [spec.replicas, status.updatedReplicas, status.availableReplicas];
  return (spec.updateStrategy?.type === 'OnDelete' || updated >= wanted) && available + count >= wanted;
}

/** Judges an upgrade by its own pods, and not by those that were failing before it. */
class UpgradeReview {
  /** The findings that are only about pods which were already failing. */
  readonly preexisting = new WeakSet<Finding>();

  constructor(
    private readonly kube: Kube,
    private readonly release: ReleaseName,
    private readonly alreadyFailing: string[],
  ) {}

  async review(verdict: Verdict): Promise<Verdict> {
    if (lacksOnlyNodes(verdict)) return { ...verdict, outcome: 'done' };
    const { findings } = verdict.explanation;
    if (this.alreadyFailing.length === 0 || findings.length === 0) return verdict;
    // Match by uid first, since findings name pods and a StatefulSet reuses the old pod's name.
    const old = (await podsOfRelease(this.kube, this.release)).flatMap(({ metadata: { uid, name } }) =>
      this.alreadyFailing.includes(uid) ? name : [],
    );
    for (const finding of findings)
      if (finding.pods?.length && finding.pods.every((pod) => old.includes(pod))) this.preexisting.add(finding);
    const own = findings.filter((finding) => !this.preexisting.has(finding));
    if (own.length > 0) return { ...verdict, outcome: own.some(({ final }) => final) ? 'failed' : 'waiting' };
    const count = new Set(findings.flatMap(({ pods = [] }) => pods)).size;
    return { ...verdict, outcome: (await lacksAtMost(count, verdict.explanation, this.kube)) ? 'done' : 'waiting' };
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
  const members = targetsIn(objects, release.namespace).map((target) => ({ target, ifAbsent: 'error' as const }));
  const endings = await follow(() => Promise.resolve({ members, given: [] }), {
    ...{ kube, podtender, signal, timeoutMs, progress: quietAtFirst(printChanges(warn)), stableForMs: STABLE_FOR_MS },
    // The disk-holders are replaced only with their nodes.
    goal: { until: 'rollout', acceptsOnDelete: true },
    review: (verdict) => upgrade.review(verdict),
    timeoutFor: (finding) =>
      finding.cause === 'container-waiting' && !upgrade.preexisting.has(finding) ? PULL_TIMEOUT_MS : Infinity,
  });
  signal.throwIfAborted();
  const unhealthy = endings.filter(({ outcome }) => outcome !== 'done' && outcome !== 'abandoned');
  // The services wait for NATS, so report its failure first.
  const first = unhealthy.find(({ explanation }) => explanation.kind === 'statefulset') ?? unhealthy[0];
  if (first) {
    const { explanation, outcome } = first;
    const { reader } = podtender.sourcesIn(kube, explanation.namespace, signal);
    printAnswer(await withEvidence({ explanation, podUids: [] }, { reader, bus: undefined, notes: [] }));
    const limit = outcome === 'timed-out' ? ` within ${formatDuration(timeoutMs)}` : '';
    throw new Error(`${explanation.kind}/${explanation.name} did not come up${limit}`);
  }
  for (const finding of endings.flatMap(({ explanation }) => explanation.findings)) {
    if (upgrade.preexisting.has(finding))
      warn(`note: ${listed(finding.pods ?? [])} failed before this upgrade, and still does: ${finding.why}`);
  }
  let result = await checkWebhook(kube, release);
  const answers = async (): Promise<boolean> => !hasFailed([(result = await checkWebhook(kube, release))]);
  if (hasFailed([result]))
    await waitFor('the webhook', answers, {
      timeoutMs: Math.min(timeoutMs, WEBHOOK_TIMEOUT_MS),
      intervalMs: 1000,
      signal,
    }).catch(() => signal.throwIfAborted());
  printResults([result]);
  if (hasFailed([result])) throw new Error('the API server cannot reach the webhook');
}
