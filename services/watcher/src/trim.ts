import { keyMatcher } from '@podtender/kube';
import type { AllowList } from './allow-lists.ts';

export type Json = Record<string, unknown>;

/** `true` keeps a whole value; a map keeps only the children it names. */
type Selection = true | Map<string, Selection>;

export function isJson(value: unknown): value is Json {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Maps whose keys the user chooses, so that a key such as `env` or `command` is just a label. */
const LABEL_MAPS = new Set(['labels', 'matchLabels', 'nodeSelector']);
const NEVER_KEPT = new Set(['env', 'command', 'args', 'annotations', 'managedFields']);

/** The part of a path that names something which must not reach the bus. */
export function forbiddenPart(path: string): string | undefined {
  const parts = path.split('.');
  return parts.find((part, index) => NEVER_KEPT.has(part) && !LABEL_MAPS.has(parts[index - 1] ?? ''));
}

/** Copies a value without the fields that could hold a secret, such as `env` and `command` in a Deployment's `spec`. */
function scrub(value: unknown, key: string): unknown {
  if (typeof value !== 'object' || value === null || LABEL_MAPS.has(key)) return value;
  // A Service's selector is a plain label map too. Other selectors have theirs under matchLabels.
  if (key === 'selector' && Object.values(value).every((item) => typeof item === 'string')) return value;
  if (Array.isArray(value)) return value.map((item) => scrub(item, key));
  const kept = Object.entries(value).filter(([child]) => !NEVER_KEPT.has(child));
  return Object.fromEntries(kept.map(([child, item]) => [child, scrub(item, child)]));
}

function select(value: unknown, key: string, selection: Selection): unknown {
  if (selection === true) return scrub(value, key);
  if (Array.isArray(value)) return value.map((item) => select(item, key, selection) ?? null);
  return isJson(value) ? selectInto({}, value, selection) : undefined;
}

function selectInto(kept: Json, value: Json, selection: Map<string, Selection>): Json {
  for (const [key, below] of selection) {
    const child = value[key];
    if (child !== undefined) kept[key] = select(child, key, below);
  }
  return kept;
}

function addPath(selection: Map<string, Selection>, [head = '', ...rest]: string[]): void {
  const below = rest.length === 0 ? true : (selection.get(head) ?? new Map<string, Selection>());
  selection.set(head, below);
  if (below !== true) addPath(below, rest);
}

function selectionOf(fields: string[]): Map<string, Selection> {
  const selection = new Map<string, Selection>();
  for (const field of fields) addPath(selection, field.split('.'));
  return selection;
}

function annotationFilter(patterns: string[]): (annotations: unknown) => Json | undefined {
  const listed = keyMatcher(patterns);
  // last-applied-configuration repeats the whole object, env included, so it is dropped even if a prefix matches.
  const wanted = (key: string): boolean => key !== 'kubectl.kubernetes.io/last-applied-configuration' && listed(key);
  return (annotations) => {
    const kept = isJson(annotations) ? Object.entries(annotations).filter(([key]) => wanted(key)) : [];
    return kept.length > 0 ? Object.fromEntries(kept) : undefined;
  };
}

export type Trim = (raw: Json) => Json & { metadata: Json };

/** Items of a list lack `apiVersion` and `kind`, which watch events have; they are set here so both have one shape. */
export function trimmerFor(
  { fields, annotations, occasional = [] }: AllowList,
  type: { apiVersion: string; kind: string },
): Trim {
  // Precompute a selection for each combination of the occasional lists; bit n of the index stands for list n.
  const selections = Array.from({ length: 2 ** occasional.length }, (_, bits) =>
    selectionOf([...fields, ...occasional.flatMap((each, bit) => (bits & (1 << bit) ? each.fields : []))]),
  );
  const keptAnnotations = annotationFilter(annotations);
  return (raw) => {
    const bits = occasional.reduce((sum, each, bit) => (each.when(raw) ? sum | (1 << bit) : sum), 0);
    const kept = selectInto(
      { apiVersion: type.apiVersion, kind: type.kind },
      raw,
      selections[bits] ?? selectionOf(fields),
    );
    const metadata = isJson(kept.metadata) ? kept.metadata : {};
    metadata.annotations = keptAnnotations(isJson(raw.metadata) ? raw.metadata.annotations : undefined);
    return Object.assign(kept, { metadata });
  };
}
