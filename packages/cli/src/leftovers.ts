// What an uninstalled podtender leaves behind, and the write that frees each object. No such write deletes data.
import {
  claimSchema,
  DISK_DRIVER,
  hasEnded,
  keyOf,
  kubeObjectSchema,
  podSchema,
  volumeSchema,
  type Claim,
  type KubeObject,
  type Pod,
  type Volume,
} from '@podtender/contracts';
import type { ApiReader } from '@podtender/diagnosis/api-reader';
import { RECLAIM_FINALIZER } from '@podtender/disks';
import { JOBS, pathOf, PODS, PVCS, PVS, WEBHOOKS, type Call, type ResourceType } from '@podtender/kube';
import {
  awaitedReleases,
  gateIndex,
  hasExited,
  jobSchema,
  isUnstarted,
  MIGRATOR_TYPE,
  migratorSchema,
  waiterName,
} from '@podtender/migrations';
import * as z from 'zod';

export interface Leftover {
  kind: string;
  /** `namespace/name`, or the name alone. */
  name: string;
  trouble: string;
  /** What `--release` would do, or what the user must do by hand. */
  remedy: string;
  release?: Call;
}

const webhooksSchema = kubeObjectSchema.extend({
  webhooks: z
    .array(
      z.object({
        name: z.string(),
        clientConfig: z.object({ service: z.object({ namespace: z.string() }).optional() }),
      }),
    )
    .optional(),
});

function deletion(type: ResourceType, { metadata: { namespace, name, uid, resourceVersion } }: KubeObject): Call {
  const body = { propagationPolicy: 'Background', preconditions: { uid, resourceVersion } };
  return { method: 'DELETE', path: pathOf(type, namespace, name), body };
}

function change(type: ResourceType, { metadata }: KubeObject, patch: { metadata?: object; spec?: object }): Call {
  const body = { ...patch, metadata: { ...patch.metadata, resourceVersion: metadata.resourceVersion } };
  return { method: 'PATCH', path: pathOf(type, metadata.namespace, metadata.name), body };
}

function ofPod(pod: Pod): Leftover[] {
  const named = { kind: 'Pod', name: keyOf(pod.metadata) };
  if (hasEnded(pod) || pod.metadata.deletionTimestamp) return [];
  // Go by podtender's annotation, since migrations-operator's waiters have the same names.
  const waiters = [...awaitedReleases(pod).keys()]
    .map(waiterName)
    .filter((name) => pod.spec.initContainers?.some((each) => each.name === name));
  if (waiters.length > 0) {
    if (waiters.every((name) => hasExited(pod, name))) {
      return [
        {
          ...named,
          trouble: 'runs, but its waiter would hang after its node restarts',
          remedy: 'replace it when it suits you',
        },
      ];
    }
    const trouble = 'waits for a migration';
    if (!pod.metadata.ownerReferences?.some(({ controller }) => controller)) {
      return [{ ...named, trouble, remedy: 'it has no owner; create it again without its waiter' }];
    }
    return [
      { ...named, trouble, remedy: 'delete it; its replacement starts unmigrated', release: deletion(PODS, pod) },
    ];
  }
  if (gateIndex(pod) === -1) return [];
  const schedulingGates = z.array(z.unknown()).parse(pod.spec.schedulingGates).toSpliced(gateIndex(pod), 1);
  return [
    {
      ...named,
      trouble: 'is gated for a migration',
      remedy: 'open the gate; it starts unmigrated',
      release: change(PODS, pod, { spec: { schedulingGates } }),
    },
  ];
}

function ofClaim(claim: Claim): Leftover[] {
  const { finalizers = [] } = claim.metadata;
  const others = finalizers.filter((finalizer) => !finalizer.startsWith(`${DISK_DRIVER}/`));
  if (others.length === finalizers.length) return [];
  const release = change(PVCS, claim, { metadata: { finalizers: others } });
  const remedy = 'remove the finalizer; a half-made blob stays in Azure';
  return [
    { kind: 'PersistentVolumeClaim', name: keyOf(claim.metadata), trouble: 'cannot be deleted', remedy, release },
  ];
}

function ofVolume(volume: Volume): Leftover[] {
  const { name, finalizers = [] } = volume.metadata;
  const { csi, persistentVolumeReclaimPolicy: policy } = volume.spec;
  if (csi?.driver !== DISK_DRIVER) return [];
  const named = { kind: 'PersistentVolume', name };
  if (policy !== 'Delete' && !finalizers.includes(RECLAIM_FINALIZER)) {
    return [{ ...named, trouble: 'cannot be mounted', remedy: `its data stays in ${csi.volumeHandle}` }];
  }
  const release = change(PVS, volume, {
    metadata: { finalizers: finalizers.filter((finalizer) => finalizer !== RECLAIM_FINALIZER) },
    spec: { persistentVolumeReclaimPolicy: 'Retain' },
  });
  return [
    {
      ...named,
      trouble: 'cannot be mounted or deleted',
      remedy: `set it to Retain; its data stays in ${csi.volumeHandle}`,
      release,
    },
  ];
}

async function webhooks(reader: ApiReader, ownNamespace: string | undefined): Promise<Leftover[]> {
  const keep = ({ metadata, webhooks = [] }: z.infer<typeof webhooksSchema>): boolean =>
    webhooks.some(({ name, clientConfig: { service } }) => {
      const ours = service
        ? service.namespace === ownNamespace
        : metadata.name.startsWith(`${ownNamespace}-podtender-`);
      return name.endsWith('.migrations.podtender.io') && (ownNamespace === undefined || ours);
    });
  if (reader.namespace && !ownNamespace) return [];
  return (await reader.listIfAllowed(WEBHOOKS, webhooksSchema, { namespace: undefined, keep })).map((found) => ({
    kind: 'MutatingWebhookConfiguration',
    name: found.metadata.name,
    trouble: 'refuses pods while no injector answers',
    remedy: 'delete it',
    release: deletion(WEBHOOKS, found),
  }));
}

/** The leftovers in the order to release them: webhooks first, since one would refuse a pod's replacement. */
export async function findLeftovers(reader: ApiReader, ownNamespace: string | undefined): Promise<Leftover[]> {
  const { namespace } = reader;
  const [hooks, migrators, pods, jobs, claims, volumes] = await Promise.all([
    webhooks(reader, ownNamespace),
    reader.listIfAllowed(MIGRATOR_TYPE, migratorSchema, { namespace }),
    reader.listIfAllowed(PODS, podSchema, { namespace, keep: (pod) => ofPod(pod).length > 0 }),
    reader.listIfAllowed(JOBS, jobSchema, { namespace, keep: isUnstarted }),
    reader.listIfAllowed(PVCS, claimSchema, { namespace }),
    reader.listIfAllowed(PVS, volumeSchema, {
      namespace: undefined,
      keep: ({ spec }) => !namespace || spec.claimRef?.namespace === namespace,
    }),
  ]);
  const unstarted = jobs.map((job) => ({
    kind: 'Job',
    name: keyOf(job.metadata),
    trouble: 'was never started',
    remedy: 'delete it',
    release: deletion(JOBS, job),
  }));
  const idle = migrators.map(({ metadata }) => ({
    kind: 'Migrator',
    name: keyOf(metadata),
    trouble: 'does nothing, so deploys skip their migration',
    remedy: 'migrate in another way, then delete it',
  }));
  return [
    ...hooks,
    ...idle,
    ...pods.flatMap(ofPod),
    ...unstarted,
    ...claims.flatMap(ofClaim),
    ...volumes.flatMap(ofVolume),
  ];
}
