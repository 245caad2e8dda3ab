// From the answers about a release's objects to one entry for each root cause.
import type { Explanation } from './explanation.ts';
import type { Finding } from './finding.ts';
import { isStuck } from './stuck-after.ts';

export interface RootCause extends Finding {
  stuck: boolean;
  /** The objects that it holds up, as KIND/NAME. */
  holds: string[];
  /** The findings that lead to it. */
  symptoms: Finding[];
}

/** A key for merging findings. It ignores the `In ...:` prefix, which differs for each object that a cause blocks. */
function identityOf({ cause, root, logOf, why, next }: Finding, namespace: string): string {
  const own = logOf ? `${logOf.pod} ${logOf.container}` : `${why.replace(/^(In [^:]+: )+/, '')} ${next.join()}`;
  return `${namespace} ${cause} ${root ?? own}`;
}

/** Final failures come first, then stuck causes, then those that block the most objects. */
export function rootCausesOf(objects: Explanation[], now: number): RootCause[] {
  const causes = new Map<string, RootCause>();
  const hasOneNamespace = new Set(objects.flatMap(({ namespace }) => namespace || [])).size <= 1;
  for (const { kind, name, namespace, findings } of objects) {
    const label = `${kind}/${name}${hasOneNamespace || !namespace ? '' : ` in ${namespace}`}`;
    findings.forEach((finding, index) => {
      if (finding.link) return;
      const before = findings.slice(0, index);
      const symptoms = before.slice(before.findLastIndex(({ link }) => !link) + 1);
      const chain = [...symptoms, finding];
      const key = identityOf(finding, namespace);
      const known = causes.get(key) ?? { ...finding, stuck: false, holds: [], symptoms: [] };
      causes.set(key, {
        ...known,
        // Prefer the object where the cause originates, whose message has no prefix.
        ...(finding.why.length < known.why.length && { why: finding.why, summary: finding.summary }),
        stuck: known.stuck || chain.some((each) => isStuck(each, now)),
        final: chain.some(({ final }) => final) || known.final,
        holds: [...new Set([...known.holds, label])],
        pods: finding.pods && [...new Set([...(known.pods ?? []), ...finding.pods])],
        symptoms: [
          ...known.symptoms,
          ...symptoms.filter(({ why }) => !known.symptoms.some((each) => each.why === why)),
        ],
      });
    });
  }
  const weightOf = ({ final, stuck, holds }: RootCause): number => (final ? 2e6 : 0) + (stuck ? 1e6 : 0) + holds.length;
  return [...causes.values()].sort((a, b) => weightOf(b) - weightOf(a));
}
