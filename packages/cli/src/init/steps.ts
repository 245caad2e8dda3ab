// Finds the containers that migrate, and those that wait for a migration. It can only go by their names and commands.
import { timingOf, type Timing } from './hooks.ts';
import { idOf, repositoryOf, WORKLOAD_KINDS, type Container, type Located, type PodSource } from './inventory.ts';

const MIGRATES =
  /migrat|\b(db|database|schema)[-:_ ](prepare|setup|upgrade|update|init|sync|push)|\b(init|setup|upgrade|update)[-_]?(db|database|schema)\b|\b(alembic|flyway|liquibase|dbmate|goose|sqitch)\b/i;
const NAMED_AS_WAITER = /(^|-)(a?wait|check)/i;
/** How the usual tools are asked whether the schema is up to date. */
const CHECKS_SCHEMA =
  /migrat\w*[ :_-]+(check|status)\b|showmigrations|pending[_-]migrations|(check|wait[_-]for)[_-]migrations|\bwait\b.{0,80}\bjobs?\b.{0,80}migrat/i;

/** A Job or an init container that migrates. */
export interface Step extends Located {
  timing: Timing | 'init';
}

const commandOf = ({ command, args }: Container): string => [...command, ...args].join(' ');

function evidenceIn(container: Container): string {
  return `${container.name}\n${repositoryOf(container)}\n${commandOf(container)}`;
}

export function isNativeSidecar({ restartPolicy }: Container): boolean {
  return restartPolicy?.toLowerCase() === 'always';
}

/** Whether an init container waits for one of these Jobs, or for the schema. */
export function waitsForMigration(container: Container, jobs: Step[]): boolean {
  const words = [...commandOf(container).split(/[^\w.-]+/), ...container.env.map(({ value }) => value)];
  const waits = NAMED_AS_WAITER.test(container.name) || /\b(wait|until)/.test(evidenceIn(container));
  if (waits && jobs.some(({ owner }) => owner.kind === 'job' && namesJob(words, owner))) return true;
  if (NAMED_AS_WAITER.test(container.name)) return /migrat|schema/i.test(evidenceIn(container));
  return !MIGRATES.test(container.name) && CHECKS_SCHEMA.test(commandOf(container));
}

/** Whether the words refer to the Job. A one-word name such as `migrate` may be a command, so it also needs `job`. */
function namesJob(words: (string | undefined)[], { name }: PodSource): boolean {
  return words.includes(name) && (name.includes('-') || words.some((word) => /^jobs?\b/i.test(word ?? '')));
}

export function describeStep({ owner, container, timing }: Step): string {
  return timing === 'init' ? `the init container ${container.name} of ${idOf(owner)}` : idOf(owner);
}

function jobStepOf(owner: PodSource, chosen: string[]): Step[] {
  const { containers } = owner.pod.spec;
  const telling = containers.find((each) => MIGRATES.test(evidenceIn(each)));
  const container =
    telling ?? containers.find((each) => !/proxy|bouncer|agent/.test(evidenceIn(each))) ?? containers[0];
  const timing = timingOf(owner);
  const migrates =
    chosen.length > 0
      ? chosen.includes(owner.name) || chosen.includes(idOf(owner))
      : timing !== 'never' && (telling !== undefined || MIGRATES.test(owner.name));
  return container && migrates ? [{ owner, container, timing }] : [];
}

/** The migration steps, in order of preference. If `chosen` names Jobs or init containers, only those count. */
export function stepsIn(podSources: PodSource[], chosen: string[]): Step[] {
  const jobs = podSources.filter(({ kind }) => /^(job|pod)$/.test(kind)).flatMap((job) => jobStepOf(job, chosen));
  const migrates = (container: Container): boolean =>
    chosen.length > 0
      ? chosen.includes(container.name)
      : MIGRATES.test(evidenceIn(container)) && !isNativeSidecar(container) && !waitsForMigration(container, jobs);
  const inits = podSources
    .filter(({ kind }) => WORKLOAD_KINDS.includes(kind))
    .flatMap((owner) =>
      owner.pod.spec.initContainers.filter(migrates).map((container): Step => ({ owner, container, timing: 'init' })),
    );
  const order = ['before', 'init', 'plain', 'after', 'install', 'never'];
  return [...jobs, ...inits].sort((a, b) => order.indexOf(a.timing) - order.indexOf(b.timing));
}
