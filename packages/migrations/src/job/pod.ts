// The spec of a Job's pod, by the table in fields.ts.
import * as z from 'zod';
import type { JobSpec } from '../api/migrator.ts';
import { JOB_CONTAINER } from '../api/names.ts';
import type { Work } from '../api/work.ts';
import { isInjected } from '../releases/release.ts';
import { initContainersOf, migrationContainer } from './containers.ts';
import { POD_FIELDS, withoutDropped } from './fields.ts';
import { affinityOf, type Storage } from './placement.ts';
import type { Container, Template } from './template.ts';

interface Inputs {
  /** What the application's pod was made from. */
  model: Template;
  live: Template;
  application: Container;
  work: Work;
  job: JobSpec;
  accessModes: Record<string, string[]>;
}

function volumesUsedBy(containers: Container[]): Set<string> {
  return new Set(
    containers.flatMap(({ volumeMounts = [], volumeDevices = [] }) =>
      [...volumeMounts, ...volumeDevices].map(({ name }) => name),
    ),
  );
}

/** A live pod, less what was added to it after it was submitted. */
export function asSubmitted({ metadata, spec }: Template, wanted: string[]): Template {
  const submitted = (containers: Container[] = []): Container[] =>
    containers
      .filter(({ name }) => wanted.includes(name) || !isInjected(name))
      .map((container) => ({
        ...container,
        volumeMounts: container.volumeMounts?.filter(({ name }) => !name.startsWith('kube-api-access-')),
      }));
  const [containers, initContainers] = [submitted(spec.containers), submitted(spec.initContainers)];
  const used = volumesUsedBy([...containers, ...initContainers]);
  const volumes = spec.volumes?.filter(({ name }) => used.has(name));
  return { metadata, spec: { ...spec, containers, initContainers, volumes } };
}

const fieldVariableSchema = z.object({
  name: z.string(),
  valueFrom: z.object({ fieldRef: z.object({ fieldPath: z.string() }) }),
});

/** Fixes up downward API references, as the Job's pod lacks the application's labels, annotations and containers. */
function withDownwardApi(spec: object, { metadata }: Template, containers: string[]): unknown {
  return JSON.parse(JSON.stringify(spec), (key, value: unknown) => {
    if (key === 'containerName' && typeof value === 'string') return containers.includes(value) ? value : JOB_CONTAINER;
    const variable = fieldVariableSchema.safeParse(value).data;
    const [, map, name = ''] =
      /^metadata\.(labels|annotations)\['(.+)'\]$/.exec(variable?.valueFrom.fieldRef.fieldPath ?? '') ?? [];
    const text = map && (map === 'labels' ? metadata.labels : metadata.annotations)?.[name];
    // The kubelet would expand $(NAME).
    return variable && text ? { name: variable.name, value: text.replaceAll('$(', () => '$$(') } : value;
  });
}

type Volumes = NonNullable<Template['spec']['volumes']>;

function storageOf(mounted: Volumes, ofItsOwn: Volumes, accessModes: Record<string, string[]>): Storage {
  const modes = mounted.map(({ persistentVolumeClaim }) => String(accessModes[persistentVolumeClaim?.claimName ?? '']));
  // No other pod can use such a claim while the Job does, so the Job needs no affinity to one.
  if (modes.includes('ReadWriteOncePod')) return 'none';
  if (ofItsOwn.length > 0) return 'ofItsOwn';
  if (modes.includes('ReadWriteOnce')) return 'attached';
  return mounted.some(({ persistentVolumeClaim, hostPath }) => persistentVolumeClaim ?? hostPath) ? 'shared' : 'none';
}

/** The claims that a Job modelled on this pod mounts. */
export function claimsOfJob(live: Template, application: Container, job: JobSpec): string[] {
  const used = volumesUsedBy([application, ...initContainersOf(live, application.name, job)]);
  return (live.spec.volumes ?? []).flatMap(({ name, persistentVolumeClaim: claim }) =>
    claim && used.has(name) ? claim.claimName : [],
  );
}

export function podSpecOf({ model, live, application, work, job, accessModes }: Inputs): unknown {
  const { spec } = model;
  const original = spec.containers.find(({ name }) => name === application.name) ?? application;
  // The live pod's image is the one that webhooks have pinned.
  const container = migrationContainer({ ...original, image: application.image }, model, work, job);
  const initContainers = initContainersOf(model, application.name, job);
  const all = [container, ...initContainers];
  const used = volumesUsedBy(all);
  // Drop claims that nothing mounts: they would still tie the pod to a node, or make it wait for another pod to end.
  const declared = (spec.volumes ?? []).filter(
    ({ name, persistentVolumeClaim, ephemeral }) => used.has(name) || !(persistentVolumeClaim ?? ephemeral),
  );
  // A StatefulSet's claims appear as volumes only in its pods, not in its template.
  const ofItsOwn = (live.spec.volumes ?? []).filter(
    ({ name }) => used.has(name) && !declared.some((volume) => volume.name === name),
  );
  const storage = storageOf(
    [...declared, ...ofItsOwn].filter(({ name }) => used.has(name)),
    ofItsOwn,
    accessModes,
  );
  const devices = all.flatMap(({ resources }) => resources?.claims?.map(({ name }) => name) ?? []);
  const { nodeSelector, tolerations, priorityClassName } = { ...spec, ...job };
  const own = {
    ...withoutDropped(spec, POD_FIELDS),
    containers: [container],
    initContainers,
    volumes: [...declared, ...ofItsOwn],
    resourceClaims: spec.resourceClaims?.filter(({ name }) => devices.includes(name)),
    restartPolicy: 'Never',
    serviceAccountName: job.serviceAccountName ?? spec.serviceAccountName ?? spec.serviceAccount,
    affinity: job.affinity ?? affinityOf(model, live, storage),
    nodeSelector,
    tolerations,
    priorityClassName,
    // Pod-level resources might be too small for what spec.job.resources gives the container.
    ...(job.resources && { resources: undefined }),
  };
  return withDownwardApi(
    own,
    live,
    all.map(({ name }) => name),
  );
}
