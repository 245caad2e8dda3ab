// One application's Migrator, and the edits that go with it.
import { isDeepStrictEqual } from 'node:util';
import { listed } from '@podtender/diagnosis';
import { jobName, MIGRATOR_TYPE, NO_WAIT, postJobName, RELEASE_ID, releaseOf, REQUIRED } from '@podtender/migrations';
import type { Application } from './application.ts';
import { hooksOf, SYNC_WAVE } from './hooks.ts';
import { idOf, inSameNamespace, withSource, WORKLOAD_KINDS, type Inventory } from './inventory.ts';
import { podMetadataFor } from './metadata.ts';
import type { Notes } from './notes.ts';
import { isEmpty, jobOverridesFor, notePostStep } from './pod.ts';
import { noteCompanions, noteDeletions, noteOtherJobs, type Replacement } from './removals.ts';
import { REDACTED } from './secrets.ts';
import { selectedBy, selectorFor } from './selector.ts';
import { describeStep, type Step } from './steps.ts';
import { workFor } from './work.ts';

export interface Draft extends Notes {
  replaces: string[];
  migrator: object;
}

/** The steps of one application. `step` is the migration, and `more` are the others. */
export interface Group {
  application: Application;
  step: Step;
  more: Step[];
}

const FALLBACK_LABEL = 'podtender.io/migrator';

/** Drops empty values, except `command` and `args`, where an empty list clears the application's. */
function compact(object: object): object {
  return Object.fromEntries(
    Object.entries(object).filter(([key, value]) =>
      /^(command|args)$/.test(key) ? value !== undefined : !isEmpty(value),
    ),
  );
}

/** Picks a Migrator name whose Jobs do not clash with a hook's Job, which Helm leaves in the cluster. */
function nameFor({ model }: Application, { podSources }: Inventory): string {
  const name = `${model.owner.name}-db`;
  const isTaken = podSources.some(
    (each) => each.kind === 'job' && [jobName(name), postJobName(name)].includes(each.name),
  );
  return isTaken ? `${model.owner.name}-schema` : name;
}

function selectorsFor({ application, more }: Group, name: string, { replaced, inventory, notes }: Replacement): object {
  const { workloads, model, container, release } = application;
  // The pods that the selector must exclude. A Job or a CronJob of the same release may be selected and wait, unless it
  // prepares the database for the migration.
  const others = inventory.podSources.filter(
    (each) =>
      inSameNamespace(each, model.owner) &&
      !workloads.includes(each) &&
      !replaced.some(({ owner }) => owner === each) &&
      (WORKLOAD_KINDS.includes(each.kind) ||
        more.some(({ owner }) => owner === each) ||
        releaseOf(each.pod, { container }) !== release),
  );
  const found = selectorFor(workloads, others);
  if (!found)
    notes.edits.push(
      `Add the label ${FALLBACK_LABEL}: ${name} to the pod template of ${listed(workloads.map(withSource))}.`,
    );
  for (const stray of found ? selectedBy(found, others) : [])
    if (stray.pod.metadata.annotations[NO_WAIT] !== 'true')
      notes.edits.push(
        `Add the annotation ${NO_WAIT}: 'true' to the pod template of ${withSource(stray)}, which no label tells apart from the application.`,
      );
  const unmarked = workloads.filter(({ pod }) => pod.metadata.annotations[REQUIRED] !== 'true');
  if (unmarked.length > 0)
    notes.edits.push(
      `Add the annotation ${REQUIRED}: 'true' to the pod template of ${listed(unmarked.map(withSource))}.`,
    );
  return {
    selector: found ?? { matchLabels: { [FALLBACK_LABEL]: name } },
    templateSelector: workloads.length > 1 ? selectorFor([model.owner], workloads.slice(1)) : undefined,
    container,
  };
}

function noteTiming({ step, more }: Group, post: Step | undefined, replaced: Step[], notes: Notes): void {
  if (step.timing === 'after')
    notes.checks.push(
      `${describeStep(step)} ran after the rollout. The migration now runs before it, so the old code must work with the new schema.`,
    );
  if (step.timing === 'install')
    notes.checks.push(`${describeStep(step)} ran only on an install. The migration now runs on every deploy.`);
  if (post)
    notes.checks.push(
      `${describeStep(post)} becomes the post step. It runs 10 minutes after the last old pod has gone, and older releases cannot start after that. See post.delay and post.rollback.`,
    );
  for (const other of more.filter((each) => !replaced.includes(each)))
    notes.edits.push(
      `Decide on ${describeStep(other)} (${other.owner.source}), which also seems to migrate. ${adviceOn(other)}`,
    );
}

function adviceOn({ timing, owner }: Step): string {
  const hooks = hooksOf(owner).join().toLowerCase();
  if (timing === 'install' && hooks.includes('pre-install'))
    return 'It runs only on an install, before the Migrator, so it can stay.';
  if (timing === 'install')
    return "It runs on an install after the pods are ready, so the Migrator's command must work without it.";
  if (timing === 'plain')
    return 'It runs beside the migration. Keep it if it only sets up an empty database; otherwise join the two commands.';
  return 'A Migrator has one migration. Join the two commands and delete it, or choose it with --from.';
}

function noteValues({ model, release }: Application, spec: object, notes: Notes): void {
  const id = model.owner.pod.metadata.annotations[RELEASE_ID] ? `, then # and its annotation ${RELEASE_ID}` : '';
  const text = JSON.stringify(spec);
  notes.edits.push(
    `Make spec.forRelease change with each release. It is now ${release}: the image of ${idOf(model.owner)}${id}. In a chart, use the same expression as there. If your tool cannot set it, delete the line, or the next release will wait for ever.`,
  );
  if (text.includes('"image":'))
    notes.edits.push(
      "Make the Migrator's image change as the hook's did. A new image there runs no migration by itself.",
    );
  if (text.includes(REDACTED))
    notes.edits.push(
      `Replace each ${REDACTED}, which stands for a value that may be secret. Use a variable with valueFrom.secretKeyRef, or the expression that the hook had.`,
    );
  if (model.owner.namespace === 'default')
    notes.edits.push(
      'Set metadata.namespace as the application does. `helm template` writes default unless it is given -n.',
    );
  if (text.includes('{{')) notes.edits.push('In a chart, escape the double braces in the values below.');
  notes.checks.push('The names and values below are those of this rendering. In a chart, put back their expressions.');
}

/**
 * Whether two steps are the same migration. Variables must match too, as one command may migrate two databases, except
 * between init containers of different workloads.
 */
function isCopy(a: Step, b: Step): boolean {
  const keys = a.timing === 'init' && a.owner !== b.owner ? [] : ['env', 'envFrom'];
  return ['image', 'command', 'args', ...keys].every((key) => isDeepStrictEqual(a.container[key], b.container[key]));
}

/** Drafts one application's Migrator. `steps` are all the steps in the input. */
export function draftOf(group: Group, steps: Step[], inventory: Inventory): Draft {
  const { application, step, more } = group;
  const { model, workloads } = application;
  const notes: Notes = { edits: [], additions: [], checks: [] };
  const post = step.timing === 'after' ? undefined : more.find(({ timing }) => timing === 'after');
  const copies = more.filter((each) => each !== post && isCopy(each, step));
  const replaced = [step, ...copies, ...(post ? [post] : [])];
  const replacement = { replaced, workloads, inventory, notes };
  const comparison = { step, model, inventory, notes };
  const name = nameFor(application, inventory);

  const deleted = noteDeletions(replacement);
  noteTiming(group, post, replaced, notes);
  const { env, envFrom, post: postWork, ...invocation } = workFor({ step, post, model }, inventory, notes);
  const overrides = jobOverridesFor(comparison, deleted);
  if (post) notePostStep(comparison, post);
  const { labels, annotations, ...inherited } = podMetadataFor(comparison);
  const job = compact({ env, envFrom, ...overrides, ...inherited });
  noteCompanions(replacement, job);
  const spec = compact({
    ...selectorsFor(group, name, replacement),
    forRelease: application.release,
    ...invocation,
    labels,
    annotations,
    job,
    post: postWork && compact(postWork.command ? postWork : { ...postWork, args: postWork.args ?? [] }),
  });
  notes.checks.push(...application.checks);
  noteOtherJobs(replacement, steps);
  const existing = inventory.objects.filter((each) => each.kind === 'migrator' && inSameNamespace(each, model.owner));
  if (existing.length > 0) notes.checks.push(`The input already has ${listed(existing.map(withSource))}.`);
  noteValues(application, spec, notes);

  // Argo CD would wait for the workload's wave to be healthy before it applied a Migrator in a later one.
  const waves = workloads.map(({ body }) => Number(body.metadata.annotations[SYNC_WAVE]) || 0);
  const wave = Math.min(...waves) ? { [SYNC_WAVE]: String(Math.min(...waves)) } : undefined;
  const metadata = compact({ name, namespace: model.owner.namespace, annotations: wave });
  const migrator = { apiVersion: MIGRATOR_TYPE.apiVersion, kind: 'Migrator', metadata, spec };
  return { ...notes, replaces: replaced.map(describeStep), migrator };
}
