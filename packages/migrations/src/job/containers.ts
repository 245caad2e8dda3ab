// The containers of a Job's pod.
import type { JobSpec } from '../api/migrator.ts';
import { JOB_CONTAINER, WAITER_PREFIX } from '../api/names.ts';
import type { Work } from '../api/work.ts';
import { CONTAINER_FIELDS, SIDECAR_FIELDS, withoutDropped } from './fields.ts';
import type { Container, Template } from './template.ts';

/** A readiness probe has no limit, so as a startup probe it gets a generous one. */
const SIDECAR_START_SECONDS = 300;

/** A variable can use only those before it, so each replaces its namesake in place, after the new ones that precede it. */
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

/** The application's own pods hold their host ports. A probe that names a port gets its number. */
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

/** One that the migration is said to need must be ready first. Another's readiness may depend on the application. */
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

/** The application's, and after them those of its containers that `spec.job.sidecars` names. */
export function initContainersOf(model: Template, application: string, job: JobSpec): Container[] {
  const { initContainers = [], containers } = model.spec;
  const kept = initContainers
    .filter(({ name }) => !name.startsWith(WAITER_PREFIX) && !job.skipInitContainers?.includes(name))
    .map((container) => (container.restartPolicy === 'Always' ? asSidecar(container) : container));
  const sidecars = containers.filter(({ name }) => name !== application && job.sidecars?.includes(name));
  return [...kept, ...sidecars.map(asNeededSidecar)].map((container) => withoutHostPorts(container, model));
}
