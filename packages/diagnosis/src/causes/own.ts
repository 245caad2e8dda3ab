import { hasEnded } from '@podtender/contracts';
import type { Finding, Sources } from '../finding.ts';
import type { Pod } from '../objects.ts';
import { kubernetesCauses, SYMPTOMS } from './kubernetes.ts';
import { runtimeClassCauses } from './runtime-class.ts';
import { sidecarCauses } from './sidecars.ts';
import { terminatingCauses } from './terminating.ts';
import { volumeCauses } from './volumes.ts';

export function withoutSymptoms(findings: Finding[]): Finding[] {
  const causes = findings.filter(({ cause }) => !SYMPTOMS.includes(cause));
  // A transient cause must not hide a persistent one.
  const hides = causes.some(({ since, passing }) => since !== undefined || !passing);
  return hides ? causes : findings;
}

/** What holds a pod, apart from the migrations that it waits for. */
export async function ownCauses(pod: Pod, sources: Sources): Promise<Finding[]> {
  if (pod.metadata.deletionTimestamp) return terminatingCauses(pod, sources);
  if (hasEnded(pod)) return [];
  const askers = [sidecarCauses, runtimeClassCauses, volumeCauses, kubernetesCauses];
  const findings = (await Promise.all(askers.map((ask) => ask(pod, sources)))).flat();
  const told = new Set(
    findings.flatMap(({ cause, logOf }) => (cause === 'sidecar-restarting' ? logOf?.container : [])),
  );
  return withoutSymptoms(findings.filter(({ cause, logOf }) => cause !== 'crash-loop' || !told.has(logOf?.container)));
}
