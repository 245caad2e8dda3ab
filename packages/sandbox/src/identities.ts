import { writeFileSync } from 'node:fs';
import type { PolicyRule } from '@podtender/contracts';
import { pathOf, type Kube } from '@podtender/kube';
import { rulesOf } from '@podtender/manifests';
import { stringify } from 'yaml';
import * as z from 'zod';

export interface Endpoint {
  server: string;
  /** PEM. Without it the server is not checked, which suits only a plain HTTP proxy. */
  ca?: string;
}

export function writeKubeconfig(file: string, { server, ca }: Endpoint, user: Record<string, string>): string {
  const trust = ca ? { 'certificate-authority-data': btoa(ca) } : { 'insecure-skip-tls-verify': true };
  const name = 'podtender-sandbox';
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster: { server, ...trust } }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    'current-context': name,
  };
  writeFileSync(file, stringify(config), { mode: 0o600 });
  return file;
}

export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string | undefined };
  [field: string]: unknown;
}

/** Creates or updates an object whose kind has a regular plural. */
export async function apply(kube: Kube, manifest: Manifest): Promise<void> {
  const { apiVersion, kind, metadata } = manifest;
  const path = pathOf(
    { apiVersion, plural: `${kind.toLowerCase()}${kind.endsWith('s') ? 'es' : 's'}` },
    metadata.namespace,
    metadata.name,
  );
  const query = { fieldManager: 'podtender-sandbox', force: 'true' };
  await kube.send({ method: 'PATCH', path, query, body: manifest, contentType: 'application/apply-patch+yaml' });
}

export interface Grant {
  service: string;
  ownNamespace: string;
  /** What the watcher is to watch. */
  watched: string[];
}

const RBAC = 'rbac.authorization.k8s.io';
const TOKEN_SECONDS = 365 * 86_400;
const tokenSchema = z.object({ status: z.object({ token: z.string() }) });

/** Gives a service its own ServiceAccount with exactly its permissions, and returns that account's token. */
export async function grantAccess(kube: Kube, { service, ownNamespace, watched }: Grant): Promise<string> {
  const account = { name: `podtender-${service}`, namespace: ownNamespace };
  const bind = async (
    kind: 'Role' | 'ClusterRole',
    metadata: Manifest['metadata'],
    rules: PolicyRule[],
  ): Promise<void> => {
    const apiVersion = `${RBAC}/v1`;
    const binding = {
      roleRef: { apiGroup: RBAC, kind, name: metadata.name },
      subjects: [{ kind: 'ServiceAccount', ...account }],
    };
    await apply(kube, { apiVersion, kind, metadata, rules });
    await apply(kube, { apiVersion, kind: `${kind}Binding`, metadata, ...binding });
  };
  const { clusterWide, own } = rulesOf(service, { ownNamespace, watched });
  await apply(kube, { apiVersion: 'v1', kind: 'Namespace', metadata: { name: ownNamespace } });
  await apply(kube, { apiVersion: 'v1', kind: 'ServiceAccount', metadata: account });
  await bind('ClusterRole', { name: `${ownNamespace}:${service}` }, clusterWide);
  await bind('Role', account, own);
  const path = `${pathOf({ apiVersion: 'v1', plural: 'serviceaccounts' }, ownNamespace, account.name)}/token`;
  const body = { spec: { expirationSeconds: TOKEN_SECONDS } };
  return (await kube.read({ method: 'POST', path, body }, tokenSchema)).status.token;
}
