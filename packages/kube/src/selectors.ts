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
  if (!key) throw new Error(`"${text}" is no label requirement; write app=web, app!=web, app in (a,b), app or !app`);
  if (operator === '<') return (labels) => Number(valueOf(labels, key)) < Number(operand);
  if (operator === '>') return (labels) => Number(valueOf(labels, key)) > Number(operand);
  const values: (string | undefined)[] = operand.split(',').map((value) => value.trim());
  const wanted = operator !== '!=' && operator !== 'notin';
  return (labels) => values.includes(valueOf(labels, key)) === wanted;
}

/** Reads a label selector as kubectl's `-l` takes it. */
export function parseSelector(text: string): Selector {
  const requirements = text.trim() === '' ? [] : text.split(/,(?![^(]*\))/).map((each) => requirement(each.trim()));
  return (labels) => requirements.every((matches) => matches(labels));
}
