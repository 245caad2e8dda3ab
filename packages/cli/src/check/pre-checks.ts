import { messageOf } from '@podtender/async';
import type { ClusterSession } from '../connect.ts';
import type { Plan } from '../install/plan.ts';
import { clusterChecks } from './cluster.ts';
import { checkMountedDisks } from './mounted-disks.ts';
import { attempt, failed, passed, type Result } from './result.ts';
import { checkPermissions } from './permissions.ts';

/** Whether installing or upgrading with these values would work. */
export async function preChecks(
  { helm: { release, program }, objects: render, doubt, earlier }: Plan,
  { kube }: ClusterSession,
): Promise<Result[]> {
  const objects = await render();
  const permissions = await attempt('rights', async () => {
    const outcome = await checkPermissions(kube, objects, release.namespace);
    // An upgrade that went on without the release's values would drop them.
    return outcome.status === 'passed' && doubt
      ? failed(`the installed release cannot be read: ${messageOf(doubt)}`, 'Fix that, and try again.')
      : outcome;
  });
  const helm = { name: 'helm', ...passed(`Helm ${program.version}`) };
  const disks = earlier ? [await attempt('disks', () => checkMountedDisks(kube, objects, release))] : [];
  return [...(await clusterChecks(kube, objects, release)).toSpliced(1, 0, helm, permissions), ...disks];
}
