import type { ObjectName } from '@podtender/contracts';
import { PROVISIONING_FINALIZER, volumeNameOf, wantsDisk } from '@podtender/disks';
import { done, type Outcome } from '@podtender/runtime';
import { Cloning } from '../cloning.ts';
import { afterFailure, type ReconcileContext } from '../context.ts';
import { holds } from '../objects.ts';
import { resolvePending } from '../pending-records.ts';
import { Provision } from '../provision.ts';

/** Reconciles the claim of this name, and the pending records of any earlier claims that had the name. */
export async function reconcileClaim(context: ReconcileContext, name: ObjectName): Promise<Outcome> {
  const cloning = new Cloning(context);
  const { objects, records, events } = context;
  const claim = await objects.claim(name);
  const wanted = claim && wantsDisk(claim) ? claim.metadata.uid : undefined;
  const unwanted = records
    .pending()
    .filter(({ claim: its }) => its?.name === name.name && its.namespace === name.namespace && its.uid !== wanted);
  const volumes = new Set(unwanted.map(({ volume }) => volume));
  const held = claim && !wanted && holds(claim, PROVISIONING_FINALIZER);
  if (held) volumes.add(volumeNameOf(claim.metadata.uid));
  for (const volume of volumes) await resolvePending(context, await records.read(volume));
  if (held) await objects.removeFinalizer(claim, PROVISIONING_FINALIZER);
  if (claim) await cloning.release(claim);
  if (!claim || !wanted) return done;
  try {
    return await new Provision(context, cloning, claim).run();
  } catch (error) {
    await events.failure(claim.metadata, 'provisioning-failed', error);
    return afterFailure(context, error, { disk: cloning.sourceDisk, claim: name });
  }
}
