// Whether the namespace admits the release's pods, tested by creating each as a dry run.
import { fewAtATime } from '@podtender/diagnosis';
import { isApiError, NAMESPACES, pathOf, PODS, unless, type Kube } from '@podtender/kube';
import * as z from 'zod';
import { podsIn, typeOf, type Manifest, type PodTemplate } from './manifests.ts';
import { failed, passed, type Outcome } from './result.ts';

const ACCOUNTS = typeOf({ apiVersion: 'v1', kind: 'ServiceAccount' });

/** The pod as its controller will create it, minus a ServiceAccount that the chart has yet to create. */
async function podFor(kube: Kube, { name, metadata, spec, claims }: PodTemplate, namespace: string): Promise<object> {
  const account = spec.serviceAccountName;
  const hasAccount = account && (await unless(kube.get(pathOf(ACCOUNTS, namespace, account), z.object({})), 403));
  const volumes = [
    ...(spec.volumes ?? []),
    ...claims.map((claim) => ({ name: claim, persistentVolumeClaim: { claimName: `${claim}-${name}-0` } })),
  ];
  return {
    metadata: { ...metadata, generateName: `${name}-` },
    spec: { ...spec, volumes, ...(!hasAccount && { serviceAccountName: undefined, serviceAccount: undefined }) },
  };
}

/** The API server's reason, or undefined when it admits the pod. */
async function refusalOf(kube: Kube, body: object, namespace: string): Promise<string | undefined> {
  try {
    await kube.send({ method: 'POST', path: pathOf(PODS, namespace), query: { dryRun: 'All' }, body });
    return undefined;
  } catch (error) {
    const message = isApiError(error, 400, 403, 422) ? (error.status.message ?? '') : '';
    // Ignore these: the chart creates the ServiceAccount and the quota for critical pods, and an installed release has
    // already used its share of any other quota.
    if (/serviceaccount .* not found|exceeded quota|insufficient quota to match/.test(message)) return undefined;
    if (!message || /cannot create resource/.test(message)) throw error;
    return message.replace(/^pods "[^"]*" is forbidden: /, '');
  }
}

export async function checkAdmission(kube: Kube, objects: Manifest[], namespace: string): Promise<Outcome> {
  if (!(await kube.get(pathOf(NAMESPACES, undefined, namespace), z.object({}))))
    return passed(`the namespace ${namespace} will be made to suit the pods`);
  const refusals = await fewAtATime(podsIn(objects), async (template) => {
    const reason = await refusalOf(kube, await podFor(kube, template, namespace), namespace);
    return reason === undefined ? [] : [{ name: template.name, reason }];
  });
  const [refusal] = refusals.flat();
  if (!refusal) return passed(`the namespace ${namespace} admits the pods`);
  const label = `kubectl label namespace ${namespace} pod-security.kubernetes.io/enforce=privileged --overwrite`;
  return failed(
    `${refusal.name} is refused: ${refusal.reason.slice(0, 300)}`,
    // The API server does not name the admission plugin that refused, so match the message.
    refusal.reason.startsWith('violates PodSecurity')
      ? `The node services and hostNetwork need: ${label}`
      : "Change the chart's values to suit that policy, or get an exception.",
  );
}
