// The variables that a Job needs on top of the application's, in order to see what the hook saw.
import { isDeepStrictEqual } from 'node:util';
import { dataOf, type EnvFrom, type Inventory, type Located, type PodSource, type Variable } from './inventory.ts';

interface Setting {
  /** How to write it in `env`. */
  variable: Variable;
  /** The variable's value, or its reference if the input lacks the ConfigMap or Secret. */
  value: unknown;
}

function sourceIdOf({ secretRef, configMapRef }: EnvFrom): string {
  return secretRef ? `secret/${secretRef.name}` : `configmap/${configMapRef?.name}`;
}

function settingsFrom(source: EnvFrom, owner: PodSource, inventory: Inventory): [string, Setting][] {
  const { prefix = '', secretRef, configMapRef } = source;
  return [...(dataOf(inventory, owner, sourceIdOf(source)) ?? [])].map(([key, value]) => {
    const valueFrom = {
      ...(secretRef && { secretKeyRef: { name: secretRef.name, key } }),
      ...(configMapRef && { configMapKeyRef: { name: configMapRef.name, key } }),
    };
    return [prefix + key, { variable: { name: prefix + key, valueFrom }, value }];
  });
}

function valueOf({ value = '', valueFrom }: Variable, owner: PodSource, inventory: Inventory): unknown {
  if (!valueFrom) return value;
  const { secretKeyRef, configMapKeyRef } = valueFrom;
  const reference = secretKeyRef ?? configMapKeyRef;
  const id = `${secretKeyRef ? 'secret' : 'configmap'}/${reference?.name}`;
  return (reference && dataOf(inventory, owner, id)?.get(reference.key)) ?? valueFrom;
}

/** Resolves a container's variables to their values, since a hook often reads its own copy of a ConfigMap or Secret. */
function environmentOf({ owner, container }: Located, inventory: Inventory): Map<string, Setting> {
  return new Map([
    ...container.envFrom.flatMap((source) => settingsFrom(source, owner, inventory)),
    ...container.env.map(
      (variable) => [variable.name, { variable, value: valueOf(variable, owner, inventory) }] as const,
    ),
  ]);
}

export interface Variables {
  env: Variable[];
  envFrom: EnvFrom[];
  /** What the Job gets from the application, and the hook did not have. */
  inherited: string[];
}

export function variablesFor(hook: Located, application: Located, inventory: Inventory): Variables {
  const wanted = environmentOf(hook, inventory);
  const differsIn = (environment: Map<string, Setting>, name: string): boolean =>
    !isDeepStrictEqual(environment.get(name)?.value, wanted.get(name)?.value);
  const own = environmentOf(application, inventory);
  const isIn = ({ container }: Located, source: EnvFrom): boolean =>
    container.envFrom.some((each) => isDeepStrictEqual(each, source));
  const isUnknown = (source: EnvFrom): boolean => !dataOf(inventory, hook.owner, sourceIdOf(source));
  const envFrom = hook.container.envFrom.filter(
    (source) =>
      !isIn(application, source) &&
      (isUnknown(source) || settingsFrom(source, hook.owner, inventory).some(([name]) => differsIn(own, name))),
  );
  // The application's `env` wins over any `envFrom`, so a variable that it would shadow goes into `env` as well.
  const container = { ...application.container, envFrom: [...application.container.envFrom, ...envFrom] };
  const merged = environmentOf({ ...application, container }, inventory);
  const env = [...wanted].flatMap(([name, { variable }]) => (differsIn(merged, name) ? variable : []));
  const inherited = [
    ...[...own.keys()].filter((name) => !wanted.has(name)),
    ...application.container.envFrom
      .filter((source) => isUnknown(source) && !isIn(hook, source))
      .map((source) => `those of ${sourceIdOf(source)}`),
  ];
  return { env, envFrom, inherited };
}
