// What becomes of each field of the application's pod in a pod that runs once, beside the replicas and without their labels.
// A field that is not named here, as one of a newer Kubernetes, is kept: most say what the program needs in order to run.

/** `changed` fields are rewritten in pod.ts. */
type FieldHandling = 'kept' | 'dropped' | 'changed';

function handled(handling: FieldHandling, ...fields: string[]): Record<string, FieldHandling> {
  return Object.fromEntries(fields.map((field) => [field, handling]));
}

export const POD_FIELDS: Record<string, FieldHandling> = {
  // Identity and privileges.
  ...handled('kept', 'automountServiceAccountToken', 'imagePullSecrets', 'securityContext', 'runtimeClassName', 'os'),
  ...handled('kept', 'hostIPC', 'hostPID', 'hostUsers', 'shareProcessNamespace', 'terminationGracePeriodSeconds'),
  // How it finds the database.
  ...handled('kept', 'hostNetwork', 'dnsConfig', 'dnsPolicy', 'hostAliases', 'enableServiceLinks'),
  // Where it can run.
  ...handled('kept', 'nodeSelector', 'tolerations', 'priorityClassName', 'schedulerName', 'resources'),
  ...handled('changed', 'containers', 'initContainers', 'volumes', 'resourceClaims', 'affinity', 'restartPolicy'),
  ...handled('changed', 'serviceAccountName'),
  // Its old name, which would contradict spec.job.serviceAccountName.
  ...handled('dropped', 'serviceAccount'),
  // A replica's place among its peers.
  ...handled('dropped', 'nodeName', 'topologySpreadConstraints', 'workloadRef'),
  ...handled('dropped', 'hostname', 'hostnameOverride', 'subdomain', 'setHostnameAsFQDN'),
  // Controllers that answer these know the replicas by their labels.
  ...handled('dropped', 'schedulingGates', 'readinessGates'),
  // It would kill a migration that takes longer than the pod it is modelled on.
  ...handled('dropped', 'activeDeadlineSeconds'),
  // Set by admission or by a debugger, and refused in a new pod.
  ...handled('dropped', 'priority', 'preemptionPolicy', 'overhead', 'ephemeralContainers'),
};

/** For the container that migrates. Init containers are kept whole, less their host ports. */
export const CONTAINER_FIELDS: Record<string, FieldHandling> = {
  ...handled('kept', 'workingDir', 'volumeMounts', 'volumeDevices', 'resources', 'securityContext'),
  ...handled('kept', 'imagePullPolicy', 'terminationMessagePolicy'),
  ...handled('changed', 'name', 'image', 'command', 'args', 'env', 'envFrom', 'ports'),
  // They look for a server that the migration does not start, and kill it when they find none.
  ...handled('dropped', 'lifecycle', 'livenessProbe', 'readinessProbe', 'startupProbe'),
  // The Job counts the tries.
  ...handled('dropped', 'restartPolicy', 'restartPolicyRules', 'resizePolicy'),
  // An interactive prompt would hang the Job.
  ...handled('dropped', 'stdin', 'stdinOnce', 'tty'),
  // So that `no-op` is always written to the same place.
  ...handled('dropped', 'terminationMessagePath'),
};

/** A sidecar keeps its startup probe and its postStart hook, by which the migration waits for it. */
export const SIDECAR_FIELDS: Record<string, FieldHandling> = handled(
  'dropped',
  ...['livenessProbe', 'readinessProbe', 'restartPolicyRules', 'resizePolicy'],
);

export function withoutDropped<T extends object>(object: T, table: Record<string, FieldHandling>): T {
  const dropped = Object.keys(object).filter((field) => table[field] === 'dropped');
  return { ...object, ...Object.fromEntries(dropped.map((field) => [field, undefined])) };
}
