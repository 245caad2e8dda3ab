// What becomes of each field of the application's pod in a pod that runs once, beside the replicas and without their labels.
// A field that is not named here, as one of a newer Kubernetes, is kept: most say what the program needs in order to run.

/** `changed` fields are rewritten in pod.ts. */
type Fate = 'kept' | 'dropped' | 'changed';

function fates(fate: Fate, ...fields: string[]): Record<string, Fate> {
  return Object.fromEntries(fields.map((field) => [field, fate]));
}

export const POD_FIELDS: Record<string, Fate> = {
  // Who it is, and what it may do.
  ...fates('kept', 'automountServiceAccountToken', 'imagePullSecrets', 'securityContext', 'runtimeClassName', 'os'),
  ...fates('kept', 'hostIPC', 'hostPID', 'hostUsers', 'shareProcessNamespace', 'terminationGracePeriodSeconds'),
  // How it finds the database.
  ...fates('kept', 'hostNetwork', 'dnsConfig', 'dnsPolicy', 'hostAliases', 'enableServiceLinks'),
  // Where it can run.
  ...fates('kept', 'nodeSelector', 'tolerations', 'priorityClassName', 'schedulerName', 'resources'),
  ...fates('changed', 'containers', 'initContainers', 'volumes', 'resourceClaims', 'affinity', 'restartPolicy'),
  ...fates('changed', 'serviceAccountName'),
  // Its old name, which would contradict spec.job.serviceAccountName.
  ...fates('dropped', 'serviceAccount'),
  // A replica's place among its peers.
  ...fates('dropped', 'nodeName', 'topologySpreadConstraints', 'workloadRef'),
  ...fates('dropped', 'hostname', 'hostnameOverride', 'subdomain', 'setHostnameAsFQDN'),
  // Controllers that answer these know the replicas by their labels.
  ...fates('dropped', 'schedulingGates', 'readinessGates'),
  // It would kill a migration that takes longer than the pod it is modelled on.
  ...fates('dropped', 'activeDeadlineSeconds'),
  // Set by admission or by a debugger, and refused in a new pod.
  ...fates('dropped', 'priority', 'preemptionPolicy', 'overhead', 'ephemeralContainers'),
};

/** For the container that migrates. Init containers are kept whole, less their host ports. */
export const CONTAINER_FIELDS: Record<string, Fate> = {
  ...fates('kept', 'workingDir', 'volumeMounts', 'volumeDevices', 'resources', 'securityContext'),
  ...fates('kept', 'imagePullPolicy', 'terminationMessagePolicy'),
  ...fates('changed', 'name', 'image', 'command', 'args', 'env', 'envFrom', 'ports'),
  // They look for a server that the migration does not start, and kill it when they find none.
  ...fates('dropped', 'lifecycle', 'livenessProbe', 'readinessProbe', 'startupProbe'),
  // The Job counts the tries.
  ...fates('dropped', 'restartPolicy', 'restartPolicyRules', 'resizePolicy'),
  // A prompt would wait for ever.
  ...fates('dropped', 'stdin', 'stdinOnce', 'tty'),
  // So that `no-op` is always written to the same place.
  ...fates('dropped', 'terminationMessagePath'),
};

/** A sidecar keeps its startup probe and its postStart hook, by which the migration waits for it. */
export const SIDECAR_FIELDS: Record<string, Fate> = fates(
  'dropped',
  ...['livenessProbe', 'readinessProbe', 'restartPolicyRules', 'resizePolicy'],
);

export function withoutDropped<T extends object>(object: T, table: Record<string, Fate>): T {
  const dropped = Object.keys(object).filter((field) => table[field] === 'dropped');
  return { ...object, ...Object.fromEntries(dropped.map((field) => [field, undefined])) };
}
