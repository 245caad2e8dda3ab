// How each field of the application's pod carries over to the Job's pod, which runs once and lacks the replicas'
// labels. Unlisted fields, such as those of a newer Kubernetes, are kept: most say what the program needs to run.

/** `changed` fields are rewritten in pod.ts. */
type FieldHandling = 'kept' | 'dropped' | 'changed';

function handled(handling: FieldHandling, ...fields: string[]): Record<string, FieldHandling> {
  return Object.fromEntries(fields.map((field) => [field, handling]));
}

export const POD_FIELDS: Record<string, FieldHandling> = {
  // Identity and privileges.
  ...handled('kept', 'automountServiceAccountToken', 'imagePullSecrets', 'securityContext', 'runtimeClassName', 'os'),
  ...handled('kept', 'hostIPC', 'hostPID', 'hostUsers', 'shareProcessNamespace', 'terminationGracePeriodSeconds'),
  // How the pod reaches the database.
  ...handled('kept', 'hostNetwork', 'dnsConfig', 'dnsPolicy', 'hostAliases', 'enableServiceLinks'),
  // Where the pod can run.
  ...handled('kept', 'nodeSelector', 'tolerations', 'priorityClassName', 'schedulerName', 'resources'),
  ...handled('changed', 'containers', 'initContainers', 'volumes', 'resourceClaims', 'affinity', 'restartPolicy'),
  ...handled('changed', 'serviceAccountName'),
  // The deprecated alias of serviceAccountName, which would contradict spec.job.serviceAccountName.
  ...handled('dropped', 'serviceAccount'),
  // These place or name a replica among the other replicas.
  ...handled('dropped', 'nodeName', 'topologySpreadConstraints', 'workloadRef'),
  ...handled('dropped', 'hostname', 'hostnameOverride', 'subdomain', 'setHostnameAsFQDN'),
  // The controllers that clear these gates find pods by the replicas' labels, which the Job's pod lacks.
  ...handled('dropped', 'schedulingGates', 'readinessGates'),
  // The application's deadline would kill a migration that takes longer.
  ...handled('dropped', 'activeDeadlineSeconds'),
  // Set by admission or by a debugger, and refused in a new pod.
  ...handled('dropped', 'priority', 'preemptionPolicy', 'overhead', 'ephemeralContainers'),
};

/** For the container that migrates. containers.ts decides about init containers and sidecars. */
export const CONTAINER_FIELDS: Record<string, FieldHandling> = {
  ...handled('kept', 'workingDir', 'volumeMounts', 'volumeDevices', 'resources', 'securityContext'),
  ...handled('kept', 'imagePullPolicy', 'terminationMessagePolicy'),
  ...handled('changed', 'name', 'image', 'command', 'args', 'env', 'envFrom', 'ports'),
  // These expect the application's server, which the migration does not start, and would kill the container.
  ...handled('dropped', 'lifecycle', 'livenessProbe', 'readinessProbe', 'startupProbe'),
  // The Job counts the tries.
  ...handled('dropped', 'restartPolicy', 'restartPolicyRules', 'resizePolicy'),
  // An interactive prompt would hang the Job.
  ...handled('dropped', 'stdin', 'stdinOnce', 'tty'),
  // So that a migration always writes its `no-op` message to the default path.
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
