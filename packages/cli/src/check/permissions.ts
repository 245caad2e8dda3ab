// Whether the user has the permissions to install, according to the API server's access reviews.
import { fewAtATime, listed } from '@podtender/diagnosis';
import type { Kube } from '@podtender/kube';
import * as z from 'zod';
import { exists, typeOf, type Manifest } from './manifests.ts';
import { failed, passed, type Outcome } from './result.ts';

export interface Permission {
  verb: string;
  group?: string | undefined;
  /** May end in a subresource, as `pods/exec`. */
  resource: string;
  namespace?: string | undefined;
  name?: string | undefined;
}

const RBAC = 'rbac.authorization.k8s.io';
const MAX_NAMED = 4;
const reviewSchema = z.object({ status: z.object({ allowed: z.boolean() }) });

export async function lacking(kube: Kube, permissions: Permission[]): Promise<Permission[]> {
  const distinct = [...new Map(permissions.map((permission) => [JSON.stringify(permission), permission])).values()];
  const answers = await fewAtATime(distinct, async (permission) => {
    const [resource, subresource] = permission.resource.split('/');
    const body = { spec: { resourceAttributes: { ...permission, resource, subresource } } };
    const call = { method: 'POST', path: '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews', body };
    return (await kube.read(call, reviewSchema)).status.allowed ? [] : [permission];
  });
  return answers.flat();
}

export function mayNot(permissions: Permission[]): string {
  const all = [
    ...new Set(
      permissions.map(({ verb, resource, namespace }) => `${verb} ${resource}${namespace ? ` in ${namespace}` : ''}`),
    ),
  ];
  const more = all.length > MAX_NAMED ? [`${all.length - MAX_NAMED} more`] : [];
  return `you lack permission to ${listed([...all.slice(0, MAX_NAMED), ...more])}`;
}

function toWrite(object: Manifest): Permission[] {
  const { plural: resource, apiVersion } = typeOf(object);
  const group = apiVersion.includes('/') ? apiVersion.split('/')[0] : '';
  // `delete` is needed to roll back a failed install.
  return ['create', 'get', 'patch', 'delete'].map((verb) => ({
    verb,
    group,
    resource,
    namespace: object.metadata.namespace,
  }));
}

/** Kubernetes lets a user grant only permissions that they have, unless they may escalate and bind. */
async function toGrant(kube: Kube, role: Manifest): Promise<Permission[]> {
  const { namespace } = role.metadata;
  const exempting = ['escalate', 'bind'].map((verb) => ({
    verb,
    group: RBAC,
    resource: typeOf(role).plural,
    namespace,
  }));
  if ((await lacking(kube, exempting)).length === 0) return [];
  return (role.rules ?? []).flatMap(({ apiGroups: [group], resources, verbs, resourceNames: [name] = [] }) =>
    resources.flatMap((resource) => verbs.map((verb) => ({ verb, group, resource, namespace, name }))),
  );
}

export async function checkPermissions(kube: Kube, objects: Manifest[], namespace: string): Promise<Outcome> {
  const isThere = await exists(kube, { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });
  const missing = await lacking(kube, [
    ...objects.flatMap(toWrite).sort((a, b) => Number(b.verb === 'create') - Number(a.verb === 'create')),
    ...(isThere ? [] : [{ verb: 'create', resource: 'namespaces' }]),
    // Helm stores a release in Secrets, and `install` lists the pods while it waits.
    ...['list', 'create', 'update'].map((verb) => ({ verb, resource: 'secrets', namespace })),
    { verb: 'list', resource: 'pods', namespace },
    ...(
      await fewAtATime(
        objects.filter(({ rules }) => rules),
        (role) => toGrant(kube, role),
      )
    ).flat(),
  ]);
  if (missing.length === 0) return passed(`you may create all ${objects.length} objects`);
  return failed(
    mayNot(missing),
    'Ask for cluster-admin, or give someone who has it the output of `podtender install --export`.',
  );
}
