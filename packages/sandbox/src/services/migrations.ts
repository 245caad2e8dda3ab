import { waitFor } from '@podtender/async';
import { pathOf, type Kube } from '@podtender/kube';
import { MIGRATOR_CRD } from '@podtender/manifests';
import { MIGRATOR_TYPE } from '@podtender/migrations';
import { parse } from 'yaml';
import * as z from 'zod';
import { apply } from '../identities.ts';
import { NODE_ADDRESS } from '../node/addresses.ts';
import { loadPodtenderImage } from '../node/chart-images.ts';
import { reachHost } from '../node/reach-host.ts';
import { freePort } from '../ports.ts';
import type { Preparation } from './launch.ts';

const crdSchema = z.looseObject({ apiVersion: z.string(), kind: z.string(), metadata: z.object({ name: z.string() }) });

export async function installMigratorCrd(kube: Kube): Promise<void> {
  await apply(kube, crdSchema.parse(parse(MIGRATOR_CRD)));
  const path = pathOf(MIGRATOR_TYPE);
  await waitFor('the CRD of Migrators to be served', () => kube.send({ path }), { timeoutMs: 60_000 });
}

function annotated(name: string): string {
  const [annotations, key] = ['object.metadata.annotations', `'migrations.coderanger.net/${name}'`];
  return `has(${annotations}) && ${key} in ${annotations} && ${annotations}[${key}] == 'true'`;
}

export interface Registration {
  ownNamespace: string;
  /** The injector's port on the API server's loopback. */
  port: number;
  /** Limits the webhook to these namespaces. */
  namespaces?: string[];
}

/** Creates the chart's webhook objects and Secret for an injector outside the cluster, and returns its settings. */
export async function registerInjector(
  kube: Kube,
  { ownNamespace, port, namespaces }: Registration,
): Promise<{ webhookName: string; certSecret: string; certHost: string }> {
  const settings = {
    webhookName: `${ownNamespace}-podtender`,
    certSecret: 'podtender-injector-tls',
    certHost: '127.0.0.1',
  };
  const key = 'kubernetes.io/metadata.name';
  const required = {
    name: 'required.migrations.podtender.io',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    failurePolicy: 'Fail',
    reinvocationPolicy: 'IfNeeded',
    clientConfig: { url: `https://${settings.certHost}:${port}/mutate-v1-pod` },
    rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['pods'], operations: ['CREATE'] }],
    namespaceSelector: {
      matchExpressions: [
        namespaces
          ? { key, operator: 'In', values: namespaces }
          : { key, operator: 'NotIn', values: ['kube-system', ownNamespace] },
      ],
    },
    matchConditions: [
      { name: 'required', expression: annotated('required') },
      { name: 'waits', expression: `!(${annotated('no-wait')})` },
    ],
  };
  const type = { apiVersion: 'admissionregistration.k8s.io/v1', kind: 'MutatingWebhookConfiguration' };
  await apply(kube, { ...type, metadata: { name: `${settings.webhookName}-required` }, webhooks: [required] });
  await apply(kube, { ...type, metadata: { name: `${settings.webhookName}-namespaces` } });
  await apply(kube, {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { namespace: ownNamespace, name: settings.certSecret },
  });
  return settings;
}

/** Installs the Migrator CRD, but never into an existing cluster. */
export const prepareMigrationRunner: Preparation = async ({ cluster }) => {
  if (cluster) await installMigratorCrd(cluster.kube);
  return {};
};

export const prepareInjector: Preparation = async ({ cluster, workDir, ownNamespace, distDir }, starting) => {
  if (!cluster || !starting) return {};
  const [port, waiterPort] = [await freePort(), await freePort()];
  const { webhookName, certSecret, certHost } = await registerInjector(cluster.kube, { ownNamespace, port });
  const image = cluster.hasNode ? await loadPodtenderImage(workDir.dir, distDir) : undefined;
  if (image) await Promise.all([port, waiterPort].map((each) => reachHost(workDir.processes, workDir.dir, each)));
  return {
    env: {
      PODTENDER_WEBHOOK_NAME: webhookName,
      PODTENDER_CERT_SECRET: certSecret,
      PODTENDER_CERT_HOST: certHost,
      PODTENDER_WEBHOOK_PORT: String(port),
      PODTENDER_WAITER_PORT: String(waiterPort),
      PODTENDER_WAITER_ADDRESS: `${cluster.hasNode ? NODE_ADDRESS : '127.0.0.1'}:${waiterPort}`,
      PODTENDER_WAITER_IMAGE: image,
    },
  };
};
