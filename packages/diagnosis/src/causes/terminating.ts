// What blocks an object's deletion.
import { DISK_DRIVER } from '@podtender/contracts';
import { kubectl, listed, patch, type Finding, type Found, type Sources } from '../finding.ts';
import { kindOf, resourceOf, TYPES } from '../kinds.ts';
import { claimsOf, quoted, type Metadata, type Pod } from '../objects.ts';
import { nodeTrouble, outOfService } from './nodes.ts';

/** Kubernetes removes these finalizers once another object is gone, so that object is the cause. */
const WAITS_FOR_OTHERS = /^(kubernetes\.io\/pvc?-protection|foregroundDeletion|orphan)$/;

/** Findings for an object's finalizers. `type` is its kubectl name; `ours` matches those that podtender removes. */
export async function finalizerCauses(
  type: string,
  metadata: Pick<Metadata, 'name' | 'labels' | 'deletionTimestamp' | 'finalizers'> & { namespace?: string | undefined },
  { podtender }: Sources,
  ours = (finalizer: string): boolean => finalizer.startsWith(`${DISK_DRIVER}/`),
): Promise<Finding[]> {
  const { name, namespace = '', deletionTimestamp: since, finalizers = [] } = metadata;
  const held = finalizers.filter((each) => !WAITS_FOR_OTHERS.test(each));
  if (!since || held.length === 0) return [];
  const why = `${type}/${name} is being deleted, and waits for the finalizer ${listed(held)}.`;
  const kind = kindOf(type);
  const resource = kind ? resourceOf(TYPES[kind]) : type;
  const needs = [{ operation: 'UPDATE' as const, resource, labels: metadata.labels }];
  const found = { cause: 'terminating' as const, why, since, passing: true, needs };
  if (held.some(ours)) {
    const idle = await podtender.whyIdle('disk-provisioner', namespace);
    const next = idle
      ? [
          idle,
          'If podtender is gone for good, `podtender cleanup --release` releases everything that it holds, and leaves the disks in Azure.',
        ]
      : ["podtender's disk-provisioner removes it once the disk is dealt with. Its Events say what it waits for."];
    return [{ ...found, concerns: 'podtender', next, passing: idle === undefined }];
  }
  // Remove from the end, so that the indexes stay valid. The `test` operations make the patch fail if the list has changed.
  const removals = held.toReversed().flatMap((value) => {
    const path = `/metadata/finalizers/${finalizers.indexOf(value)}`;
    return [
      { op: 'test', path, value },
      { op: 'remove', path },
    ];
  });
  const next = [
    'The controller that added it is down, or failing. Fix that first. If it is gone for good, remove the finalizer; what it was to clean up, such as data or a cloud resource, is then left behind or lost:',
    patch(type, metadata, removals),
  ];
  return [{ ...found, concerns: 'kubernetes', next }];
}

/** Findings for a deleted pod that its node has yet to stop. The kubelet sets the grace period to 0 once it has. */
async function onNode(pod: Pod, sources: Sources): Promise<Found[]> {
  const { metadata, spec } = pod;
  if (!spec.nodeName || metadata.deletionGracePeriodSeconds === 0) return [];
  const why = `It is being deleted, and waits for node ${spec.nodeName} to stop it.`;
  const force = [
    'Only once you know that the node is off, delete the pod by force. If it still runs there, it may write beside its replacement, and corrupt their data:',
    kubectl('delete', 'pod', metadata, '--force', '--grace-period=0'),
  ];
  const down = await nodeTrouble(spec.nodeName, sources);
  if (down)
    return [
      { cause: 'terminating', why, next: [], passing: true, link: true },
      { ...down, next: [...(down.next ?? []), ...(claimsOf(pod).length > 0 ? outOfService(spec.nodeName) : force)] },
    ];
  const failure = await sources.reader.warning(metadata, /^Failed(KillPod|PreStopHook)$/);
  const next = ["The kubelet's log on that node says what it cannot stop or unmount."];
  return [{ cause: 'terminating', why: failure ? `${why} ${quoted(failure)}` : why, next, passing: true }];
}

export async function terminatingCauses(pod: Pod, sources: Sources): Promise<Finding[]> {
  // deletionTimestamp is when the grace period ends.
  const { deletionTimestamp: since, labels } = pod.metadata;
  const needs = [{ operation: 'DELETE' as const, resource: 'pods', labels }];
  const usual = { concerns: 'kubernetes' as const, since, next: [], needs };
  const running = (await onNode(pod, sources)).map((found) => ({ ...usual, ...found }));
  const findings = [...running, ...(await finalizerCauses('pod', pod.metadata, sources))];
  return findings.length > 0
    ? findings
    : [{ ...usual, cause: 'terminating', why: 'It is being deleted.', passing: true }];
}
