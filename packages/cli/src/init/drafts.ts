// Sorts the input's migrations by application, or says why there is nothing to draft.
import { listed } from '@podtender/diagnosis';
import { EXIT, Failure } from '../exit.ts';
import { applicationFor } from './application.ts';
import { draftOf, type Draft, type Group } from './migrator.ts';
import { idOf, WORKLOAD_KINDS, type Inventory, type PodSource } from './inventory.ts';
import { someOf } from './notes.ts';
import { stepsIn } from './steps.ts';

export interface Choices {
  /** The Jobs and init containers that `--from` names as migrations; empty to detect them. */
  from: string[];
  workloads: string[];
}

function whyNone({ objects, podSources }: Inventory): string {
  if (objects.length === 0)
    return 'the input has no Kubernetes object; give rendered manifests, as `helm template` prints them';
  const migrators = objects.filter(({ kind }) => kind === 'migrator').map(idOf);
  const candidates = podSources.flatMap(({ kind, name, pod }) =>
    kind === 'job' ? name : pod.spec.initContainers.map((container) => container.name),
  );
  return [
    `found no migration in ${objects.length === 1 ? 'the 1 object' : `the ${objects.length} objects`} of the input: no Job or init container has a name or a command like one.`,
    migrators.length > 0 ? `The input already has ${listed(migrators)}.` : [],
    candidates.length > 0 ? `If one of these migrates, name it with --from: ${someOf([...new Set(candidates)])}.` : [],
    'A chart may render its migration only with certain values or with --is-upgrade, and `helm get manifest` leaves out hooks.',
  ]
    .flat()
    .join('\n');
}

function chosenWorkload(name: string, { podSources }: Inventory): PodSource {
  const all = podSources.filter(({ kind }) => WORKLOAD_KINDS.includes(kind));
  const found = all.find((each) => [each.name, idOf(each)].includes(name.toLowerCase()));
  if (found) return found;
  throw new Failure(`--workload ${name} is not in the input, which has ${someOf(all.map(idOf)) || 'none'}`, EXIT.usage);
}

/** One draft for each application that has a migration. `undecided` says why any other migration has none. */
export function draftsFor(inventory: Inventory, choices: Choices): { drafts: Draft[]; undecided: string[] } {
  const missing = choices.from.find((name) => stepsIn(inventory.podSources, [name]).length === 0);
  if (missing !== undefined)
    throw new Failure(`--from ${missing} names no Job or init container of the input`, EXIT.usage);
  const steps = stepsIn(inventory.podSources, choices.from);
  if (steps.length === 0) throw new Failure(whyNone(inventory), EXIT.failed);
  const chosen = choices.workloads.map((name) => chosenWorkload(name, inventory));
  const [groups, undecided]: [Group[], string[]] = [[], []];
  for (const step of steps) {
    const application = applicationFor(step, inventory, chosen);
    if (typeof application === 'string') undecided.push(application);
    else {
      const group = groups.find((each) => each.application.workloads.includes(application.model.owner));
      if (group) group.more.push(step);
      else groups.push({ application, step, more: [] });
    }
  }
  return { drafts: groups.map((group) => draftOf(group, steps, inventory)), undecided };
}
