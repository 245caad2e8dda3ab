import { randomBytes } from 'node:crypto';
import { pathOf, PODS, type Kube } from '@podtender/kube';
import { DEMO_IMAGE } from '@podtender/manifests';
import * as z from 'zod';
import type { Probe } from '../waiting.ts';
import { SERVICE_ADDRESS } from './addresses.ts';
import { PodFailure } from './failures.ts';

const NAMESPACE = 'kube-system';
/** How many failed starts to accept before giving up. The kubelet retries for ever, and one may be transient. */
const MAX_FAILURES = 3;
const ONLY_SLOW = /deadline ?exceeded|timed out|is reserved for/i;

/** Retries, because kube-proxy and DNS start at the same time as the kubelet and may not be up yet. */
const SCRIPT = `until nc -w 1 ${SERVICE_ADDRESS} 443 </dev/null && nslookup -type=a kubernetes.default.svc.cluster.local
do sleep 0.3; done`;

const endSchema = z.object({ exitCode: z.number(), reason: z.string().optional(), message: z.string().optional() });
const statusSchema = z.object({
  status: z.object({
    phase: z.string(),
    message: z.string().optional(),
    containerStatuses: z.array(z.object({ state: z.object({ terminated: endSchema.optional() }) })).optional(),
  }),
});
const warningsSchema = z.object({
  items: z.array(z.object({ reason: z.string(), message: z.string(), count: z.number().default(1) })),
});

/** Returns true if the pod succeeded, or a PodFailure if it never will. Until then, throws its current state. */
async function outcomeOf(kube: Kube, name: string): Promise<true | PodFailure> {
  const { status } = await kube.read({ path: pathOf(PODS, NAMESPACE, name) }, statusSchema);
  const end = status.containerStatuses?.[0]?.state.terminated;
  if (end?.exitCode === 0) return true;
  if (end ?? status.phase === 'Failed')
    return new PodFailure(`a test pod failed: ${end?.message ?? status.message ?? JSON.stringify(end)}`.trim());
  if (status.phase === 'Running') throw new Error('it runs, but cannot reach the Service kubernetes or DNS');
  const query = { fieldSelector: `involvedObject.name=${name},type=Warning` };
  const { items } = await kube.read({ path: `/api/v1/namespaces/${NAMESPACE}/events`, query }, warningsSchema);
  const said = (event: (typeof items)[number] | undefined): string =>
    event ? `${event.reason}: ${event.message}` : '';
  const failures = items.filter(
    ({ reason, message }) => ['FailedCreatePodSandBox', 'Failed'].includes(reason) && !ONLY_SLOW.test(message),
  );
  if (failures.reduce((sum, { count }) => sum + count, 0) >= MAX_FAILURES)
    return new PodFailure(`a test pod did not start. The kubelet says: ${said(failures.at(-1))}`);
  throw new Error(`it is ${status.phase}. ${said(items.at(-1))}`.trim());
}

/** Runs a pod that uses a Service and DNS, and removes it. A Ready node can still be unable to start any. */
export async function runTestPod(
  kube: Kube,
  nodeName: string,
  until: <T>(what: string, probe: Probe<T>) => Promise<T>,
): Promise<void> {
  const name = `sandbox-test-${randomBytes(4).toString('hex')}`;
  const command = ['sh', '-c', SCRIPT];
  const spec = {
    nodeName,
    restartPolicy: 'Never',
    automountServiceAccountToken: false,
    tolerations: [{ operator: 'Exists' }],
    containers: [{ name: 'test', image: DEMO_IMAGE, command, terminationMessagePolicy: 'FallbackToLogsOnError' }],
  };
  await until('the ServiceAccount of a test pod', () =>
    kube.send({ path: `/api/v1/namespaces/${NAMESPACE}/serviceaccounts/default` }),
  );
  await kube.send({ method: 'POST', path: pathOf(PODS, NAMESPACE), body: { metadata: { name }, spec } });
  const outcome = await until('a test pod to run', () => outcomeOf(kube, name));
  if (outcome !== true) throw outcome;
  await kube.send({ method: 'DELETE', path: pathOf(PODS, NAMESPACE, name), query: { gracePeriodSeconds: 0 } });
}
