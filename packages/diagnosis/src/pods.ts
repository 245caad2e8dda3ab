import { hasEnded, type Claim } from '@podtender/contracts';
import { claimCauses, holderOf, NO_CONSUMER } from './causes/claims.ts';
import { failureOf } from './causes/kubernetes.ts';
import { migrationCauses } from './causes/migrations.ts';
import { ownCauses, withoutSymptoms } from './causes/own.ts';
import { servingCauses } from './causes/serving.ts';
import { explanation, type Explanation } from './explanation.ts';
import type { Finding, Sources } from './finding.ts';
import type { Pod } from './objects.ts';
import { suspectUntil } from './suspects.ts';

async function podCauses(pod: Pod, sources: Sources): Promise<Finding[]> {
  const serving = await servingCauses(pod, sources);
  // If a disk has failed, report only that, since it is often why a container crashes.
  if (suspectUntil(pod) <= sources.now || serving.some(({ concerns }) => concerns === 'podtender')) return serving;
  const migrations = pod.metadata.deletionTimestamp ? [] : await migrationCauses(pod, sources);
  const causes = withoutSymptoms([...migrations, ...(await ownCauses(pod, sources))]);
  return causes.some(({ cause }) => cause === 'probe-kills') ? causes : [...causes, ...serving];
}

/** A failed pod blocks nothing, so its failure is a finding only if the pod itself was asked about (`alone`). */
export async function explainPod(pod: Pod, sources: Sources, { alone = false } = {}): Promise<Explanation> {
  const { phase } = pod.status;
  const causes = await podCauses(pod, sources);
  const findings = alone && phase === 'Failed' && causes.length === 0 ? [failureOf(pod)] : causes;
  const state = hasEnded(pod) ? `it has ${phase?.toLowerCase() ?? ''}` : 'it is running';
  return explanation('pod', pod.metadata, { findings, state, pods: [pod] }, sources.now);
}

export async function explainClaim(claim: Claim, sources: Sources): Promise<Explanation> {
  const findings = await claimCauses(claim, sources);
  const idle = findings.find(({ cause }) => cause === NO_CONSUMER);
  if (idle) return explanation('pvc', claim.metadata, { findings: [], state: idle.why }, sources.now);
  const holder = findings.length === 0 ? await holderOf(claim, sources) : undefined;
  const state = `it is bound to ${claim.spec.volumeName ?? ''}${holder ? `, which is ${holder.told}` : ''}`;
  return explanation('pvc', claim.metadata, { findings, state }, sources.now);
}
