// Most applications exit until their database is up, so crashes are not final while a dependency is still starting.
import { withFindings } from '../explanation.ts';
import type { Finding, Sources } from '../finding.ts';
import { crashAwaitsService, mayHaveMissed, withNextHops } from '../hops/follow.ts';
import { outcomeOf, type Verdict } from './verdict.ts';

export interface Judged {
  verdict: Verdict;
  sources: Sources;
}

const isCrash = ({ lastRunAt }: Finding): boolean => lastRunAt !== undefined;
const isFinalCrash = (finding: Finding): boolean => isCrash(finding) && finding.final === true;

/** Whether the object is starting normally. Not so if it only waits for a crashing pod, as that pod's Service does. */
async function isComingUp({ verdict: { outcome, explanation }, sources }: Judged): Promise<boolean> {
  if (outcome !== 'waiting' || explanation.stuck || explanation.findings.length === 0) return false;
  const { findings } = await withNextHops(explanation, sources, { withLogs: true });
  return !findings.some((finding) => isCrash(finding) || /^(service-|helm-|post-step-|old-pods)/.test(finding.cause));
}

/** Returns the verdicts, with a crash final only if it happened while everything else was up. */
export async function allowingForDependencies(all: Judged[]): Promise<Verdict[]> {
  const findingsOf = ({ verdict }: Judged): Finding[] => verdict.explanation.findings;
  if (!all.flatMap(findingsOf).some(isFinalCrash)) return all.map(({ verdict }) => verdict);
  const anyComingUp = (await Promise.all(all.map(isComingUp))).includes(true);
  const lastUp = Math.max(0, ...all.map(({ verdict }) => (verdict.outcome === 'done' && verdict.readySince) || 0));
  // A container that has not restarted since then may still come up, and the others may depend on it.
  const anyRetryDue = all.flatMap(findingsOf).some((finding) => mayHaveMissed(finding, lastUp));
  const allowed = async ({ verdict, sources }: Judged): Promise<Verdict> => {
    const findings = await Promise.all(
      verdict.explanation.findings.map(async (finding) => {
        const mayPass =
          isFinalCrash(finding) && (anyComingUp || anyRetryDue || (await crashAwaitsService(finding, sources)));
        return mayPass ? { ...finding, final: false } : finding;
      }),
    );
    const explanation = withFindings(verdict.explanation, findings, sources.now);
    return { ...verdict, outcome: outcomeOf(findings, verdict.outcome), explanation };
  };
  return Promise.all(all.map(allowed));
}
