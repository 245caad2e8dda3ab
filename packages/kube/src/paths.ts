export interface ResourceType {
  apiVersion: string;
  plural: string;
}

export const PODS: ResourceType = { apiVersion: 'v1', plural: 'pods' };
export const NODES: ResourceType = { apiVersion: 'v1', plural: 'nodes' };
export const NAMESPACES: ResourceType = { apiVersion: 'v1', plural: 'namespaces' };
export const SERVICES: ResourceType = { apiVersion: 'v1', plural: 'services' };
export const EVENTS: ResourceType = { apiVersion: 'v1', plural: 'events' };
export const SECRETS: ResourceType = { apiVersion: 'v1', plural: 'secrets' };
export const CONFIG_MAPS: ResourceType = { apiVersion: 'v1', plural: 'configmaps' };
export const PVCS: ResourceType = { apiVersion: 'v1', plural: 'persistentvolumeclaims' };
export const PVS: ResourceType = { apiVersion: 'v1', plural: 'persistentvolumes' };
export const CLASSES: ResourceType = { apiVersion: 'storage.k8s.io/v1', plural: 'storageclasses' };
export const JOBS: ResourceType = { apiVersion: 'batch/v1', plural: 'jobs' };
export const DEPLOYMENTS: ResourceType = { apiVersion: 'apps/v1', plural: 'deployments' };
export const LEASES: ResourceType = { apiVersion: 'coordination.k8s.io/v1', plural: 'leases' };
export const WEBHOOKS: ResourceType = {
  apiVersion: 'admissionregistration.k8s.io/v1',
  plural: 'mutatingwebhookconfigurations',
};

export function apiPath(apiVersion: string): string {
  return apiVersion.includes('/') ? `/apis/${apiVersion}` : `/api/${apiVersion}`;
}

/** The path of a collection, or of one object. The namespace and the name are URL-encoded. */
export function pathOf(type: ResourceType, namespace?: string, name?: string): string {
  const scope = namespace ? `/namespaces/${encodeURIComponent(namespace)}` : '';
  const collection = `${apiPath(type.apiVersion)}${scope}/${type.plural}`;
  return name ? `${collection}/${encodeURIComponent(name)}` : collection;
}
