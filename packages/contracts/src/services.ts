export const SERVICE_NAMES = ['watcher', 'sidecar-unmounter', 'recovery', 'runtimeclass-cache'] as const;
export type ServiceName = (typeof SERVICE_NAMES)[number];

export function isServiceName(name: string): name is ServiceName {
  return SERVICE_NAMES.some((known) => known === name);
}

/** Splits `deployments.apps` into its plural and its group. */
export function splitResource(resource: string): { plural: string; group: string } {
  const [plural = '', ...group] = resource.split('.');
  return { plural, group: group.join('.') };
}
