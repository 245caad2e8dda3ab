// The checks of the cluster that apply both before and after podtender is installed.
import { stringMap } from '@podtender/contracts';
import { DEPLOYMENTS, listAll, pathOf, WEBHOOKS, type Kube } from '@podtender/kube';
import { MIGRATOR_CRD } from '@podtender/manifests';
import { APPLY_CRD, MIGRATOR_TYPE } from '@podtender/migrations';
import { parse } from 'yaml';
import * as z from 'zod';
import { OLDEST_KUBERNETES, readKubeVersion } from '../install/capabilities.ts';
import type { ReleaseName } from '../install/helm.ts';
import { checkAdmission } from './admission.ts';
import { servicesIn, typeOf, type Manifest } from './manifests.ts';
import { attempt, failed, passed, warning, type Outcome, type Result } from './result.ts';
import { checkStorage } from './storage.ts';

async function checkVersion(kube: Kube): Promise<Outcome> {
  const { version, isSupported } = await readKubeVersion(kube);
  return isSupported
    ? passed(`Kubernetes ${version}`)
    : failed(`Kubernetes ${version} is too old`, `Upgrade it to ${OLDEST_KUBERNETES} or later.`);
}

const webhooksSchema = z.object({
  metadata: z.object({ name: z.string() }),
  webhooks: z.array(z.object({ name: z.string() })).default([]),
});
const deploymentSchema = z.object({
  metadata: z.object({ name: z.string(), namespace: z.string() }),
  spec: z.object({ replicas: z.number() }),
});

const migrates = (objects: Manifest[]): boolean =>
  servicesIn(objects).some((name) => ['injector', 'migration-runner'].includes(name));

async function checkRivals(kube: Kube, objects: Manifest[]): Promise<Outcome> {
  const configurations = migrates(objects)
    ? await listAll(kube, { path: pathOf(WEBHOOKS) }, (item) => webhooksSchema.parse(item))
    : [];
  const operator = configurations.find(({ webhooks }) =>
    webhooks.some(({ name }) => name === 'mpod.migrations.coderanger.net'),
  );
  if (operator) {
    const remedy =
      'Follow "Moving from migrations-operator" in docs/guides/migrations.md, or --set injector.enabled=false,migrationRunner.enabled=false';
    return failed(
      `migrations-operator is installed (the MutatingWebhookConfiguration ${operator.metadata.name}), and the two would fight over its Jobs`,
      remedy,
    );
  }
  const fluid = { path: pathOf(DEPLOYMENTS), fieldSelector: 'metadata.name=fluidapp-controller' };
  const controllers = servicesIn(objects).includes('sidecar-unmounter')
    ? await listAll(kube, fluid, (item) => deploymentSchema.parse(item))
    : [];
  const { name, namespace } = controllers.find(({ spec }) => spec.replicas > 0)?.metadata ?? {};
  if (name)
    return warning(
      "Fluid's application controller runs, and stops the same sidecars",
      `kubectl scale -n ${namespace ?? ''} deployment/${name} --replicas=0`,
    );
  return passed('no other operator does the same work');
}

const CRDS = typeOf({ apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' });
const fieldsSchema = z.object({ properties: z.record(z.string(), z.unknown()).default({}) }).prefault({});
const crdSchema = z.object({
  metadata: z.object({ name: z.string(), annotations: stringMap.default({}) }),
  spec: z.object({
    versions: z.array(
      z.object({
        name: z.string(),
        schema: z.object({
          openAPIV3Schema: z.object({
            properties: z.object({ spec: fieldsSchema, status: fieldsSchema }).prefault({}),
          }),
        }),
      }),
    ),
  }),
});

function fieldsOf({ spec }: z.infer<typeof crdSchema>): string[] {
  const { properties = {} } =
    spec.versions.find(({ name }) => MIGRATOR_TYPE.apiVersion.endsWith(`/${name}`))?.schema.openAPIV3Schema ?? {};
  return Object.entries<z.infer<typeof fieldsSchema>>(properties).flatMap(([part, { properties }]) =>
    Object.keys(properties).map((field) => `${part}.${field}`),
  );
}

async function checkCrd(kube: Kube, objects: Manifest[], release: ReleaseName): Promise<Outcome> {
  if (!migrates(objects)) return passed('no CRD is needed');
  const own = crdSchema.parse(parse(MIGRATOR_CRD));
  const present = await kube.get(pathOf(CRDS, undefined, own.metadata.name), crdSchema);
  const comesWithChart = objects.some(({ kind }) => kind === 'CustomResourceDefinition');
  const remedy = `Run this, then apply your Migrators again: ${APPLY_CRD}`;
  if (!present)
    return comesWithChart
      ? passed('the CRD of Migrators will be installed')
      : failed('the CRD of Migrators is missing', remedy);
  const missing = fieldsOf(own).filter((field) => !fieldsOf(present).includes(field));
  if (missing.length === 0) return passed('the CRD of Migrators is current');
  const { 'meta.helm.sh/release-name': name, 'meta.helm.sh/release-namespace': namespace } =
    present.metadata.annotations;
  if (comesWithChart && name === release.name && namespace === release.namespace)
    return passed('the CRD of Migrators will be updated');
  return failed(`the CRD of Migrators is old, and drops ${missing.join(', ')}`, remedy);
}

/** `objects` are those that the chart would make, or the workloads that it has made. */
export function clusterChecks(kube: Kube, objects: Manifest[], release: ReleaseName): Promise<Result[]> {
  return Promise.all([
    attempt('version', () => checkVersion(kube)),
    attempt('storage', () => checkStorage(kube, objects, release.namespace)),
    attempt('pod-security', () => checkAdmission(kube, objects, release.namespace)),
    attempt('rivals', () => checkRivals(kube, objects)),
    attempt('crd', () => checkCrd(kube, objects, release)),
  ]);
}
