// The Services that a failing container calls.
import { parseSelector, selectorText, SERVICES } from '@podtender/kube';
import type { Finding, Sources } from '../finding.ts';
import { containerOf, type Pod } from '../objects.ts';
import { UNSEEN } from '../reader.ts';
import { endpointsOf, serviceSchema, type Call, type Endpoints, type Service } from '../services.ts';

const ABOUT_NETWORK =
  /connect|refused|reach|resolv|time[d ]*out|waiting|unavailable|bad address|no route|lookup|dial|ENOTFOUND|unknown ?host|no response/i;
/** How common clients say that a name does not exist. */
const UNRESOLVED =
  /(?:bad address '|ENOTFOUND |EAI_AGAIN |translate host name "|UnknownHostException: |resolve host: |host not found in upstream "|lookup (?=.*no such host))([a-z0-9][-a-z0-9.]*)/i;
const HOST = /(?<![\w.-])([a-z0-9](?:[-a-z0-9.]*[a-z0-9])?)(?:["')]*(?::|,? port )(\d{1,5})\b)?/gi;
const IN_CLUSTER = /^([a-z][-a-z0-9]*)(?:\.([-a-z0-9]+)(\.svc(?:\..*)?)?)?$/;
const MAX_CALLEES = 5;

interface Callee extends Call {
  service: Service;
}

async function serviceAt(host: string, local: Service[], { reader }: Sources): Promise<Service | undefined> {
  const [, name, namespace, suffix] = IN_CLUSTER.exec(host) ?? [];
  const own = local.find(
    ({ metadata, spec }) =>
      spec.clusterIP === host || (metadata.name === name && (namespace ?? metadata.namespace) === metadata.namespace),
  );
  // Without `.svc`, a name with a dot is more likely a file or a host elsewhere.
  if (own || !name || !suffix) return own;
  const other = await reader.get(SERVICES, serviceSchema, { namespace, name });
  return other === UNSEEN ? undefined : other;
}

/** The Services that these texts name. The pod's own Service is skipped, since it cannot be the cause. */
async function calleesIn(texts: string[], pod: Pod, sources: Sources): Promise<Callee[]> {
  if (texts.length === 0) return [];
  const { namespace, labels } = pod.metadata;
  const local = await sources.reader.listIfAllowed(SERVICES, serviceSchema, { namespace });
  const isOwn = ({ metadata, spec }: Service): boolean =>
    metadata.namespace === namespace && parseSelector(selectorText({ matchLabels: spec.selector }))(labels);
  const callees = new Map<string, Callee>();
  for (const [, host = '', port] of texts.join('\n').matchAll(HOST)) {
    const service = await serviceAt(host.toLowerCase(), local, sources);
    if (!service || isOwn(service)) continue;
    const { uid } = service.metadata;
    callees.set(uid, { service, port: port ? Number(port) : callees.get(uid)?.port });
  }
  return [...callees.values()].slice(0, MAX_CALLEES);
}

async function missingService(lines: string[], pod: Pod, { reader }: Sources): Promise<Finding[]> {
  const host = lines.map((line) => UNRESOLVED.exec(line)?.[1]).findLast(Boolean) ?? '';
  const [, name, other, suffix] = IN_CLUSTER.exec(host.toLowerCase()) ?? [];
  if (!name || (other && !suffix)) return [];
  const namespace = other ?? pod.metadata.namespace;
  if ((await reader.get(SERVICES, serviceSchema, { namespace, name })) !== undefined) return [];
  const why = `It calls ${host}, and the namespace ${namespace} has no Service ${name}.`;
  const next = ['Correct that name, or create the Service. One in another namespace is called as NAME.NAMESPACE.'];
  return [{ cause: 'service-missing', concerns: 'kubernetes', why, next }];
}

/** What is wrong with the Services that the log's last lines say it cannot reach. */
export async function calleeCauses(lines: string[], pod: Pod, sources: Sources): Promise<Finding[]> {
  const failures = lines.filter((line) => ABOUT_NETWORK.test(line));
  const callees = await calleesIn(failures, pod, sources);
  const all = await Promise.all(callees.map((callee) => endpointsOf(callee.service, sources, callee)));
  return [...(await missingService(lines, pod, sources)), ...all.flatMap(({ findings }) => findings)];
}

/** The endpoints of every Service that the container's log, command or variables name. */
export async function endpointsCalledBy(
  pod: Pod,
  container: string,
  lines: string[],
  sources: Sources,
): Promise<Endpoints[]> {
  const { command = [], args = [], env = [] } = containerOf(pod, container) ?? {};
  const texts = [...lines, ...command, ...args, ...env.flatMap(({ value }) => value ?? [])];
  return Promise.all((await calleesIn(texts, pod, sources)).map(({ service }) => endpointsOf(service, sources)));
}
