// The image, command and variables of the Migrator's two steps.
import { isDeepStrictEqual } from 'node:util';
import type { Container, EnvFrom, Inventory, Located, Variable } from './inventory.ts';
import { someOf, type Notes } from './notes.ts';
import { Redactor } from './secrets.ts';
import { describeStep, type Step } from './steps.ts';
import { variablesFor } from './variables.ts';

type Invocation = Partial<Pick<Container, 'image' | 'command' | 'args'>>;

export interface Work extends Invocation {
  env: Variable[];
  envFrom: EnvFrom[];
  post: Invocation | undefined;
}

/** The image, command and args to write. An empty list is written where it must clear what `bases` would supply. */
function invocationOf(container: Container, bases: Container[], redactor: Redactor): Invocation {
  const written = (field: 'command' | 'args'): string[] | undefined =>
    [container, ...bases].some((each) => each[field].length > 0) ? redactor.words(container[field]) : undefined;
  const image = bases.some((base) => base.image !== container.image) ? container.image : undefined;
  return { image, command: written('command'), args: written('args') };
}

const without = <T>(these: T[], those: T[]): T[] =>
  these.filter((each) => !those.some((other) => isDeepStrictEqual(each, other)));

/**
 * `spec.job.env` applies to both steps, so a variable that only one step has moves into its command, where possible.
 */
function withOwnVariables(step: Step, own: Variable[], redactor: Redactor, notes: Notes): [Container, Variable[]] {
  const { container } = step;
  const canMove = (variable: Variable): boolean =>
    container.command.length > 0 && !variable.valueFrom && redactor.variable(variable).value === variable.value;
  const [moved, shared] = [own.filter(canMove), own.filter((variable) => !canMove(variable))];
  const names = (variables: Variable[]): string => someOf(variables.map(({ name }) => name));
  if (shared.length > 0)
    notes.edits.push(
      `Decide on ${names(shared)}, in which ${describeStep(step)} differs from the other step. Both steps get job.env.`,
    );
  if (moved.length === 0) return [container, shared];
  notes.checks.push(
    `Only ${describeStep(step)} sets ${names(moved)}, so its command now begins with env. The image must have that program.`,
  );
  const command = ['env', ...moved.map(({ name, value = '' }) => `${name}=${value}`), ...container.command];
  return [{ ...container, command }, shared];
}

export function workFor(
  { step, post, model }: { step: Step; post: Step | undefined; model: Located },
  inventory: Inventory,
  notes: Notes,
): Work {
  const redactor = new Redactor(inventory);
  const first = variablesFor(step, model, inventory);
  const second = post ? variablesFor(post, model, inventory) : first;
  const [onlyFirst, onlySecond] = [without(first.env, second.env), without(second.env, first.env)];
  const [container, leftOfFirst] = withOwnVariables(step, onlyFirst, redactor, notes);
  const [postContainer, leftOfSecond = []] = post ? withOwnVariables(post, onlySecond, redactor, notes) : [];
  const env = without(first.env, without(onlyFirst, leftOfFirst));
  const added = leftOfSecond.filter(({ name }) => !env.some((variable) => variable.name === name));
  if (!isDeepStrictEqual(first.envFrom, second.envFrom))
    notes.edits.push('Decide on job.envFrom. The two hooks read different sources, and both steps now get them all.');
  if (first.inherited.length > 0)
    notes.checks.push(
      `The Job also gets the application's variables that ${describeStep(step)} did not have: ${someOf(first.inherited)}.`,
    );
  return {
    ...invocationOf(container, [model.container], redactor),
    env: [...env, ...added].map((variable) => redactor.variable(variable)),
    envFrom: [...first.envFrom, ...without(second.envFrom, first.envFrom)],
    post: postContainer && invocationOf(postContainer, [model.container, container], redactor),
  };
}
