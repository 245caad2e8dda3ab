// Whether the API server reaches the injector. Only the API server can tell, so it is asked to admit a pod, as a dry run.
import {
  isApiError,
  labelSelectorSchema,
  listAll,
  NAMESPACES,
  pathOf,
  PODS,
  selectorText,
  unless,
  WEBHOOKS,
  type Kube,
} from '@podtender/kube';
import { REQUIRED } from '@podtender/migrations';
import * as z from 'zod';
import type { ReleaseName } from '../install/helm.ts';
import { releaseSelector } from '../install/release-pods.ts';
import { attempt, failed, passed, warning, type Outcome, type Result } from './result.ts';

const configurationSchema = z.object({
  webhooks: z
    .array(
      z.object({
        name: z.string(),
        namespaceSelector: labelSelectorSchema,
        clientConfig: z.object({ service: z.object({ namespace: z.string() }).optional() }),
      }),
    )
    .default([]),
});
const namespaceSchema = z.object({
  metadata: z.object({ name: z.string(), deletionTimestamp: z.string().optional() }),
});

/** A pod that requires a Migrator and has none, so that the injector refuses it. It meets restricted Pod Security. */
const PROBE = {
  metadata: { name: 'podtender-check', annotations: { [REQUIRED]: 'true' } },
  spec: {
    securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
    containers: [
      {
        name: 'check',
        image: 'podtender',
        securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
      },
    ],
  },
};

export const NO_INJECTOR = 'No injector is ready. Scale it up, or fix what the check of its pods reports.';

function remedyFor(message: string): string {
  if (/no endpoints|not found/.test(message)) return NO_INJECTOR;
  if (/x509|certificate/.test(message))
    return "The API server does not trust the injector's certificate. The injector, or cert-manager, publishes it within a minute; see that nothing resets the caBundle.";
  return "Let the control plane reach pods on the injector's port, in the firewall and in NetworkPolicies; or --set injector.port to one that is open. Where it cannot reach pods at all: --set injector.hostNetwork=true";
}

async function probe(kube: Kube, release: ReleaseName): Promise<Outcome> {
  const labelSelector = releaseSelector(release);
  const all = await listAll(
    kube,
    { path: pathOf(WEBHOOKS), labelSelector },
    (item) => configurationSchema.parse(item).webhooks,
  );
  const webhook = all
    .flat()
    .find(
      ({ name, clientConfig }) => name.startsWith('required.') && clientConfig.service?.namespace === release.namespace,
    );
  if (!webhook) return passed('the release has none');
  const covered = { path: pathOf(NAMESPACES), labelSelector: selectorText(webhook.namespaceSelector) };
  const namespaces =
    (await unless(
      listAll(kube, covered, (item) => namespaceSchema.parse(item).metadata),
      403,
    )) ?? [];
  const names = namespaces.flatMap(({ name, deletionTimestamp }) => (deletionTimestamp ? [] : name));
  const namespace = names.includes('default') ? 'default' : (names[0] ?? kube.credentials.namespace ?? 'default');
  try {
    await kube.send({ method: 'POST', path: pathOf(PODS, namespace), query: { dryRun: 'All' }, body: PROBE });
    // Admitted, so a Migrator selects every pod. Had the webhook call failed, the failure policy would have refused it.
    return names.includes(namespace)
      ? passed('the API server reaches it')
      : warning('not checked: it covers no namespace that you can see');
  } catch (error) {
    const message = isApiError(error, 400, 403, 422, 500) ? (error.status.message ?? '') : '';
    if (/webhook "[^"]*\.podtender\.io" denied/.test(message))
      return passed(`the API server reaches it, by a dry run in ${namespace}`);
    const [, cause] = /failed calling webhook "[^"]*\.podtender\.io": (.*)/s.exec(message) ?? [];
    if (cause)
      return failed(
        `the API server cannot reach it, so namespaces with a Migrator get no pods: ${cause}`,
        remedyFor(cause),
      );
    if (message) return warning(`not checked, since the dry run was refused before it: ${message}`);
    throw error;
  }
}

export function checkWebhook(kube: Kube, release: ReleaseName): Promise<Result> {
  return attempt('webhook', () => probe(kube, release));
}
