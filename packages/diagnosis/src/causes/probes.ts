// What a probe asks, and what it was answered. The kubelet's Events give only the answer.
import { listed, sentence, type Found, type Sources } from '../finding.ts';
import { containerOf, statusesOf, type Container, type KubeEvent, type Pod, type Probe } from '../objects.ts';

export type ProbeKind = 'startup' | 'liveness' | 'readiness';

export function allowedMs({ initialDelaySeconds, periodSeconds, failureThreshold }: Probe): number {
  return (initialDelaySeconds + periodSeconds * failureThreshold) * 1000;
}

function portOf({ httpGet, tcpSocket, grpc }: Probe): number | string | undefined {
  return (httpGet ?? tcpSocket ?? grpc)?.port;
}

/** Describes what the probe calls. A command or a query may hold a password, so those need `quotesOutput`. */
function targetOf(probe: Probe, { quotesOutput }: Sources): string {
  const { httpGet, grpc, exec } = probe;
  if (exec) return quotesOutput && exec.command ? `the command ${exec.command.join(' ')}` : 'a command';
  const path = quotesOutput ? httpGet?.path : httpGet?.path.replace(/\?.*/, '');
  const way = httpGet ? `${httpGet.scheme} GET` : grpc ? 'gRPC' : 'TCP';
  return `${way} :${portOf(probe) ?? ''}${path ?? ''}`;
}

function aboutPort(probe: Probe, { ports = [] }: Container): string {
  const port = portOf(probe);
  if (port === undefined) return '';
  if (ports.some(({ name, containerPort }) => port === name || port === containerPort))
    return `The container declares the port ${port}.`;
  const declared = ports.map(({ name, containerPort }) => `${containerPort}${name ? ` (${name})` : ''}`);
  return `The container does not declare the port ${port}${declared.length > 0 ? `, only ${listed(declared)}` : ''}.`;
}

/** Whether the probe names a port that the container lacks, so that the kubelet cannot even try it. */
function namesNoPort(probe: Probe, { ports = [] }: Container): boolean {
  const port = portOf(probe);
  return typeof port === 'string' && !/^\d+$/.test(port) && !ports.some(({ name }) => name === port);
}

/** A probe's command may print anything, so its output is treated like a container's log. */
function answerOf({ message }: KubeEvent, probe: Probe, { quotesOutput }: Sources): string {
  if (quotesOutput) return message.trim();
  // The kubelet quotes a command's output, and the body of an HTTP redirect; other HTTP failures give only the status.
  return probe.exec || message.includes('body') ? message.replace(/:[^]*/, '') : message.replace(/\?[^"]*/, '').trim();
}

export interface ProbeReport {
  /** Such as `readiness probe (HTTP GET :8080/healthz)`. */
  name: string;
  /** Sentences about the probe's last result and its port. */
  detail: string;
  /** When it last failed, in milliseconds since 1970. Undefined when nothing says that it has. */
  failedAt: number | undefined;
  /** The probe is misconfigured, so waiting will not help. */
  isWrong: boolean;
}

/** Undefined when the container has no such probe. */
export async function reportOn(
  pod: Pod,
  container: Container,
  kind: ProbeKind,
  sources: Sources,
): Promise<ProbeReport | undefined> {
  const probe = container[`${kind}Probe`];
  if (!probe) return undefined;
  const failures = await sources.reader.warnings(pod.metadata, /^Unhealthy$/, container.name);
  const last = failures.findLast(({ message }) => message.toLowerCase().includes(`${kind} probe`));
  const isMisnamed = namesNoPort(probe, container);
  const answer = last && !isMisnamed ? sentence(answerOf(last, probe, sources)) : '';
  return {
    name: `${kind} probe (${targetOf(probe, sources)})`,
    detail: [answer, aboutPort(probe, container)].filter(Boolean).join(' '),
    failedAt: last ? Date.parse(last.time) : isMisnamed ? sources.now : undefined,
    isWrong: isMisnamed || /statuscode: 40[0-5]|executable file not found/.test(last?.message ?? ''),
  };
}

/** Until the kubelet acts on a liveness probe that fails, the container looks healthy. */
export async function failingLivenessProbes(pod: Pod, sources: Sources): Promise<Found[]> {
  const found = statusesOf(pod).map(async ({ name, state }): Promise<Found[]> => {
    const container = containerOf(pod, name);
    const probe = container?.livenessProbe;
    const report = container && state?.running && (await reportOn(pod, container, 'liveness', sources));
    if (!probe || !report?.failedAt || report.failedAt < Date.parse(state?.running?.startedAt ?? '')) return [];
    // Only failures produce Events, so assume that the probe has passed if a period has gone by without one.
    if (sources.now - report.failedAt > (probe.periodSeconds + probe.timeoutSeconds + 2) * 1000) return [];
    const summary = `The ${report.name} of container ${name} fails.`;
    const next = [`The container is restarted after ${probe.failureThreshold} failures in a row. Check the probe.`];
    const why = `${summary} ${report.detail}`.trim();
    return [{ cause: 'probe-failing', why, next, passing: true, since: undefined }];
  });
  return (await Promise.all(found)).flat();
}
