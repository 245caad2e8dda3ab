// The containers of a Job's pod.
import type { JobSpec } from '../api/migrator.ts';
import { JOB_CONTAINER, WAITER_PREFIX } from '../api/names.ts';
import type { Work } from '../api/work.ts';
import { CONTAINER_FIELDS, SIDECAR_FIELDS, withoutDropped } from './fields.ts';
import type { Container, Template } from './template.ts';

/** A readiness probe has no limit, so as a startup probe it gets a generous one. */
const SIDECAR_START_SECONDS = 300;

/**
 * Merges `given` into `own`. A variable can refer only to earlier ones, so an override keeps its position, and the new
 * variables listed before it are inserted ahead of it.
 */
function withVariables(own: Container['env'], given: Work['env']): Container['env'] {
  if (!given) return own;
  const merged = [...(own ?? [])];
  const added: typeof merged = [];
  for (const variable of given) {
    const place = merged.findLastIndex(({ name }) => name === variable.name);
    added.push(variable);
    if (place !== -1) merged.splice(place, 1, ...added.splice(0));
  }
  return [...merged, ...added];
}

/** Drops host ports, which the application's pods occupy. Named ports in the startup probe become numbers. */
function withoutHostPorts(container: Container, { spec }: Template): Container {
  const { ports, startupProbe } = container;
  const kept = spec.hostNetwork ? undefined : ports?.filter(({ hostPort }) => !hostPort);
  const numbered = (key: string, value: unknown): unknown =>
    (key === 'port' && ports?.find(({ name }) => name === value)?.containerPort) || value;
  const probe: unknown = startupProbe && JSON.parse(JSON.stringify(startupProbe), numbered);
  return { ...container, ports: kept, startupProbe: probe };
}

function asSidecar(container: Container): Container {
  const { lifecycle } = container;
  // A preStop hook would wait for the application's connections to drain.
  const hooks = lifecycle && { ...lifecycle, preStop: undefined };
  return { ...withoutDropped(container, SIDECAR_FIELDS), restartPolicy: 'Always', lifecycle: hooks };
}

/**
 * A container in `spec.job.sidecars` must be ready before the migration starts, so its readiness probe serves as its
 * startup probe. Other sidecars are not treated so, as their readiness may depend on the application.
 */
function asNeededSidecar(container: Container): Container {
  const { startupProbe, readinessProbe } = container;
  const timing = { periodSeconds: 1, successThreshold: 1, failureThreshold: SIDECAR_START_SECONDS };
  return asSidecar({
    ...container,
    startupProbe: startupProbe ?? (readinessProbe && { ...readinessProbe, ...timing }),
  });
}

export function migrationContainer(original: Container, model: Template, work: Work, job: JobSpec): Container {
  const envFrom = work.envFrom ? [...(original.envFrom ?? []), ...work.envFrom] : original.envFrom;
  return {
    ...withoutHostPorts(withoutDropped(original, CONTAINER_FIELDS), model),
    name: JOB_CONTAINER,
    image: work.image || original.image,
    command: work.command ?? original.command,
    args: work.args ?? original.args,
    env: withVariables(original.env, work.env),
    envFrom,
    ...(job.resources && { resources: job.resources }),
  };
}

/** The application's init containers, followed by the containers that `spec.job.sidecars` names. */
export function initContainersOf(model: Template, application: string, job: JobSpec): Container[] {
  const { initContainers = [], containers } = model.spec;
  const kept = initContainers
    .filter(({ name }) => !name.startsWith(WAITER_PREFIX) && !job.skipInitContainers?.includes(name))
    .map((container) => (container.restartPolicy === 'Always' ? asSidecar(container) : container));
  const sidecars = containers.filter(({ name }) => name !== application && job.sidecars?.includes(name));
  return [...kept, ...sidecars.map(asNeededSidecar)].map((container) => withoutHostPorts(container, model));
}
