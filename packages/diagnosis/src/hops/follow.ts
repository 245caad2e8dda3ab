// From a symptom in one object to its cause in another: a webhook, a Service or a volume.
import { PODS } from '@podtender/kube';
import type { Cause } from '../cause.ts';
import { fullByLog } from '../causes/full-volumes.ts';
import { withFindings, type Explanation } from '../explanation.ts';
import type { Finding, Sources } from '../finding.ts';
import { podSchema, type Pod } from '../objects.ts';
import { seen } from '../reader.ts';
import { calleeCauses, endpointsCalledBy } from './callees.ts';
import { namedWebhookCauses, webhookCauses } from './webhooks.ts';

/** The causes for which the container's log may reveal a deeper cause. */
const TOLD_BY_LOG = new Set<Cause>([
  ...(['crash-loop', 'probe-kills', 'not-ready', 'starting', 'container-failed', 'failed'] as const),
  ...(['job-retrying', 'job-failed', 'migration-failed', 'migration-running', 'post-step-failed'] as const),
]);
/** How long a controller's request may take before a webhook is suspected. */
const REQUEST_GRACE_MS = 10_000;
/** Deep enough for an application that calls another, which calls a database. */
const MAX_HOPS = 3;
const MAX_LOGS = 5;
/** A Service's endpoints take this long to reach every node. */
const PROPAGATION_MS = 5000;

async function containerBehind(
  { logOf }: Finding,
  { reader }: Sources,
): Promise<{ pod: Pod; container: string; lines: string[] } | undefined> {
  const pod = logOf && seen(await reader.get(PODS, podSchema, { namespace: logOf.namespace, name: logOf.pod }));
  return pod && { pod, container: logOf.container, lines: (await reader.log(logOf)) ?? [] };
}

async function byLog(finding: Finding, sources: Sources): Promise<Finding[]> {
  const behind = TOLD_BY_LOG.has(finding.cause) ? await containerBehind(finding, sources) : undefined;
  if (!behind) return [];
  const { pod, container, lines } = behind;
  const full = fullByLog(pod, container, lines);
  return full ? [{ concerns: 'kubernetes', next: [], ...full }] : calleeCauses(lines, pod, sources);
}

async function byWebhook(finding: Finding, namespace: string, sources: Sources): Promise<Finding[]> {
  const { concerns, why, needs, since } = finding;
  if (concerns === 'podtender') return [];
  const named = await namedWebhookCauses(why, sources);
  const isNew = sources.now - Date.parse(since ?? '') < REQUEST_GRACE_MS;
  return named.length > 0 || !needs || isNew ? named : webhookCauses(needs, namespace, sources);
}

/** Each finding whose cause lies elsewhere becomes a link to that cause. Logs are read only with `withLogs`. */
export async function withNextHops(
  told: Explanation,
  sources: Sources,
  { withLogs = false } = {},
): Promise<Explanation> {
  const read = new Set<string>();
  const mayRead = ({ logOf }: Finding): boolean => {
    const key = `${logOf?.pod ?? ''} ${logOf?.container ?? ''}`;
    return withLogs && logOf !== undefined && read.size < MAX_LOGS && !read.has(key) && Boolean(read.add(key));
  };
  const follow = async (findings: Finding[], hops: number): Promise<Finding[]> => {
    const all = findings.map(async (finding): Promise<Finding[]> => {
      if (finding.link || hops === MAX_HOPS) return [finding];
      const webhooks = await byWebhook(finding, told.namespace, sources);
      const causes = webhooks.length === 0 && mayRead(finding) ? await byLog(finding, sources) : webhooks;
      if (causes.length === 0) return [finding];
      const dated = causes.map((cause) => ('since' in cause ? cause : { ...cause, since: finding.since }));
      const link = causes.some(({ unsure }) => !unsure) || finding.passing === true;
      return [{ ...finding, link }, ...(webhooks.length > 0 ? dated : await follow(dated, hops + 1))];
    });
    return (await Promise.all(all)).flat();
  };
  return told.findings.length === 0 ? told : withFindings(told, await follow(told.findings, 0), sources.now);
}

/** Whether the last crash may be due to a Service that is still starting, or became ready only after that run began. */
export async function crashAwaitsService(crash: Finding, sources: Sources): Promise<boolean> {
  const behind = await containerBehind(crash, sources);
  const called = behind ? await endpointsCalledBy(behind.pod, behind.container, behind.lines, sources) : [];
  return called.some(({ findings, readySince }) =>
    readySince === undefined
      ? findings.some(({ cause }) => cause === 'service-no-endpoints') && !findings.some(({ final }) => final)
      : mayHaveMissed(crash, readySince),
  );
}

/** Whether the container's last run began before a dependency that became ready at `readySince` was reachable. */
export function mayHaveMissed({ lastRunAt }: Finding, readySince: number): boolean {
  return lastRunAt !== undefined && lastRunAt < readySince + PROPAGATION_MS;
}
