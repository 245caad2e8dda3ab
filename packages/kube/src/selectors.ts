import { messageOf } from '@podtender/async';
import * as z from 'zod';

export type Labels = Record<string, string>;
export type Selector = (labels: Labels | undefined) => boolean;

const KEY = String.raw`[A-Za-z0-9][-\w./]*`;
const EXISTS = new RegExp(String.raw`^(!?)\s*(${KEY})$`);
const COMPARES = new RegExp(String.raw`^(${KEY})\s*(==|!=|=|<|>)\s*([-\w.]*)$`);
const AMONG = new RegExp(String.raw`^(${KEY})\s+(in|notin)\s*\(([-\w.,\s]*)\)$`);

function valueOf(labels: Labels | undefined, key: string): string | undefined {
  return labels && Object.hasOwn(labels, key) ? labels[key] : undefined;
}

function requirement(text: string): Selector {
  const [, negated, name] = EXISTS.exec(text) ?? [];
  if (name) return (labels) => (valueOf(labels, name) === undefined) === Boolean(negated);
  const [, key, operator, operand = ''] = COMPARES.exec(text) ?? AMONG.exec(text) ?? [];
  if (!key) throw new Error(`"${text}" is not a label requirement; write app=web, app!=web, app in (a,b), app or !app`);
  if (operator === '<') return (labels) => Number(valueOf(labels, key)) < Number(operand);
  if (operator === '>') return (labels) => Number(valueOf(labels, key)) > Number(operand);
  const values = new Set<string | undefined>(operand.split(',').map((value) => value.trim()));
  const wanted = operator !== '!=' && operator !== 'notin';
  return (labels) => values.has(valueOf(labels, key)) === wanted;
}

/** Splits at the commas outside brackets, in one pass. */
function requirementsIn(text: string): string[] {
  const parts: string[] = [];
  let [start, inBrackets] = [0, false];
  for (const { 0: mark, index } of text.matchAll(/[(),]/g)) {
    if (mark !== ',') inBrackets = mark === '(';
    else if (!inBrackets) {
      parts.push(text.slice(start, index));
      start = index + 1;
    }
  }
  return [...parts, text.slice(start)];
}

/** Reads a label selector as kubectl's `-l` takes it. */
export function parseSelector(text: string): Selector {
  const requirements = text.trim() === '' ? [] : requirementsIn(text).map((each) => requirement(each.trim()));
  return (labels) => requirements.every((matches) => matches(labels));
}

function fieldOf(object: unknown, path: string[]): unknown {
  const child = (value: unknown, key: string): unknown =>
    typeof value === 'object' && value !== null ? Object.getOwnPropertyDescriptor(value, key)?.value : undefined;
  return path.reduce(child, object);
}

/** Reads a field selector whose requirements are all of the form `status.phase=Failed`. */
export function parseFieldSelector(text: string): (object: unknown) => boolean {
  const wanted = [...text.matchAll(/([\w.]+)=([^,]*)/g)].map(([, path = '', value]) => ({
    path: path.split('.'),
    value,
  }));
  return (object) => wanted.every(({ path, value }) => (fieldOf(object, path) ?? '') === value);
}

/** A zod refinement that rejects text which is not a valid label selector. */
export function checkSelector(text: string, context: z.RefinementCtx): void {
  try {
    parseSelector(text);
  } catch (error) {
    context.addIssue(messageOf(error));
  }
}

/** Whether a label's or an annotation's key is among `patterns`, which are keys, or prefixes that end in `*`. */
export function keyMatcher(patterns: string[]): (key: string) => boolean {
  const keys = new Set(patterns);
  const prefixes = patterns.filter((pattern) => pattern.endsWith('*')).map((pattern) => pattern.slice(0, -1));
  return (key) => keys.has(key) || prefixes.some((prefix) => key.startsWith(prefix));
}

export const labelSelectorSchema = z.object({
  matchLabels: z.record(z.string(), z.string()).optional(),
  matchExpressions: z
    .array(z.object({ key: z.string(), operator: z.string(), values: z.array(z.string()).optional() }))
    .optional(),
});
export type LabelSelector = z.infer<typeof labelSelectorSchema>;

const WORD = String.raw`[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?`;
const VALID_KEY = new RegExp(String.raw`^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?${WORD}$`);
const VALID_VALUE = new RegExp(`^(${WORD})?$`);

function requirementText({ key, operator, values = [] }: { key: string; operator: string; values?: string[] }): string {
  if (!VALID_KEY.test(key)) throw new Error(`"${key}" is not a label key`);
  const wrong = values.find((value) => !VALID_VALUE.test(value));
  if (wrong !== undefined) throw new Error(`"${wrong}" is not a label value`);
  if (operator === 'In' || operator === 'NotIn') {
    if (values.length === 0) throw new Error(`${operator} on ${key} needs values`);
    return `${key} ${operator.toLowerCase()} (${values.join()})`;
  }
  if (operator !== 'Exists' && operator !== 'DoesNotExist') {
    throw new Error(`"${operator}" is not an operator; use In, NotIn, Exists or DoesNotExist`);
  }
  if (values.length > 0) throw new Error(`${operator} on ${key} takes no values`);
  return operator === 'Exists' ? key : `!${key}`;
}

/** A LabelSelector as `parseSelector` and the API server take it. Throws if it is invalid. */
export function selectorText({ matchLabels = {}, matchExpressions = [] }: LabelSelector): string {
  const exact = Object.entries(matchLabels).map(([key, value]) => ({ key, operator: 'In', values: [value] }));
  return [...exact, ...matchExpressions].map(requirementText).join();
}
