// Which workloads a migration belongs to, and which of them its Job is modelled on.
import { isDeepStrictEqual } from 'node:util';
import { listed } from '@podtender/diagnosis';
import { releaseOf } from '@podtender/migrations';
import {
  idOf,
  inSameNamespace,
  repositoryOf,
  WORKLOAD_KINDS,
  type Container,
  type Inventory,
  type Located,
  type PodSource,
} from './inventory.ts';
import { stableLabelsOf } from './selector.ts';
import { describeStep, waitsForMigration, type Step } from './steps.ts';

const DATA_STORE = /^(postgres|postgis|timescale|pgbouncer|mysql|mariadb|mongo|redis|valkey|memcached|cockroach)/;
const WORKER = /worker|sidekiq|celery|queue|scheduler|cron/;

export interface Application {
  model: Located;
  /** The workloads that wait for the migration, the model first. */
  workloads: PodSource[];
  /** The Migrator's `container`, where the pod has several. */
  container: string | undefined;
  release: string;
  checks: string[];
}

function sharedSettings(a: Container, b: Container): number {
  const variables = a.env.filter(({ name }) => b.env.some((other) => other.name === name));
  const sources = a.envFrom.filter((source) => b.envFrom.some((other) => isDeepStrictEqual(other, source)));
  return variables.length + sources.length;
}

/**
 * The workloads' containers, most like the step's first: by image, then by variables and mounts. On a tie a worker
 * comes last, since the Migrator is named after the first.
 */
function ranked(step: Step, workloads: PodSource[]): Located[] {
  const { image, volumeMounts } = step.container;
  const likeness = ({ container }: Located): number =>
    (container.image === image ? 1e6 : 0) +
    (repositoryOf(container) === repositoryOf(step.container) ? 1e5 : 0) +
    sharedSettings(step.container, container) +
    volumeMounts.filter(({ mountPath }) => container.volumeMounts.some((own) => own.mountPath === mountPath)).length;
  const rank = ({ owner }: Located): number => WORKLOAD_KINDS.indexOf(owner.kind);
  return workloads
    .flatMap((owner) => owner.pod.spec.containers.map((container) => ({ owner, container })))
    .sort(
      (a, b) =>
        likeness(b) - likeness(a) ||
        rank(a) - rank(b) ||
        Number(WORKER.test(a.owner.name)) - Number(WORKER.test(b.owner.name)),
    );
}

/** The workloads that may be the application, by the strongest evidence found. `guess` describes weak evidence. */
function candidatesFor(step: Step, workloads: PodSource[]): [candidates: PodSource[], guess?: string] {
  if (step.timing === 'init') return [[step.owner]];
  const having = (test: (container: Container) => boolean, among = workloads): PodSource[] =>
    among.filter(({ pod }) => pod.spec.containers.some(test));
  const waiting = workloads.filter(({ pod }) =>
    pod.spec.initContainers.some((each) => waitsForMigration(each, [step])),
  );
  // A migration may use the database's own image, for its client.
  const programs = workloads.filter(({ pod }) => !DATA_STORE.test(pod.spec.containers.map(repositoryOf)[0] ?? ''));
  const signs: [PodSource[], string?][] = [
    [having((each) => repositoryOf(each) === repositoryOf(step.container), programs)],
    [waiting, 'it waits for a migration'],
    [having((each) => sharedSettings(step.container, each) > 0, programs), 'it has some of the same variables'],
    [programs, 'the input has no other'],
  ];
  return signs.find(([found]) => found.length > 0) ?? [[]];
}

function sharesLabel(a: PodSource, b: PodSource): boolean {
  return Object.entries(stableLabelsOf(a)).some(([key, value]) => b.pod.metadata.labels[key] === value);
}

/** The step's application, or why it cannot be determined. `chosen` are the workloads that the user has named. */
export function applicationFor(step: Step, { podSources }: Inventory, chosen: PodSource[]): Application | string {
  const all = podSources.filter((each) => WORKLOAD_KINDS.includes(each.kind) && inSameNamespace(each, step.owner));
  const [candidates, guess] = chosen.length > 0 ? [chosen] : candidatesFor(step, all);
  const [model] = ranked(step, candidates);
  if (!model)
    return `${describeStep(step)} migrates, but the input has no application for it. Add its Deployment, StatefulSet or DaemonSet to the input, or name it with --workload`;
  const container = model.owner.pod.spec.containers.length > 1 ? model.container.name : undefined;
  const release = releaseOf(model.owner.pod, { container });
  const hasRelease = ({ pod }: PodSource): boolean => releaseOf(pod, { container }) === release;
  const names = listed(candidates.map(idOf));
  if (guess && !candidates.every(hasRelease))
    return `no workload has the image of ${describeStep(step)}, and it may belong to any of ${names}. Name the application with --workload`;
  if (chosen.length > 0 && !chosen.every(hasRelease))
    return `${names} run different images, and each would be migrated by itself. Name those of one image with --workload, then see releaseLabel in docs/reference/migrator.md`;

  const belongs = (each: PodSource): boolean =>
    hasRelease(each) &&
    (sharesLabel(model.owner, each) || each.pod.spec.containers.some((own) => sharedSettings(step.container, own) > 0));
  const workloads = [...new Set([model.owner, ...(chosen.length > 0 ? chosen : all.filter(belongs))])];
  const others = all.filter((each) => !workloads.includes(each)).map(idOf);
  const checks = [
    guess &&
      `No workload has the image of ${describeStep(step)}. ${idOf(model.owner)} is taken for the application, since ${guess}. If that is wrong, use --workload.`,
    others.length > 0 &&
      `The migration holds no pod of ${listed(others)}. To hold more workloads, use --workload, or releaseLabel if their image differs.`,
  ];
  return { model, workloads, container, release, checks: checks.filter((check) => typeof check === 'string') };
}
