import { isStuck, listed, type Explanation, type Held, type StuckObjects } from '@podtender/diagnosis';
import { paint } from '../colour.ts';
import { age, harmless, print, Table, warn } from '../output.ts';
import type { Answer, Deed } from './evidence.ts';

const LABEL_WIDTH = 'History:  '.length;
const MAX_NAMED = 3;
const MAX_FINDINGS = 10;
const LEAST_WHY_WIDTH = 30;
/** Of a row that goes into a pipe or a file. */
const PIPED_WIDTH = 240;

/** Commands and log lines, which start with a space, stay whole, so that they can be copied. */
function wrapped(line: string, indent = 0): string[] {
  const width = (process.stdout.columns || Infinity) - LABEL_WIDTH - indent;
  if (line.length <= width || /^ |(kubectl|podtender) \w+( -n |$)/.test(line)) return [line];
  const cut = line.lastIndexOf(' ', width);
  return cut > 0 ? [line.slice(0, cut), ...wrapped(line.slice(cut + 1), indent)] : [line];
}

function section(label: string, lines: string[]): void {
  lines
    .map((line) => harmless(line.replace(/\s*\n\s*/g, ' ').replaceAll('\t', '  ')))
    .flatMap((line) => wrapped(line))
    .forEach((line, index) =>
      print((index === 0 ? paint('bold', `${label}:`.padEnd(LABEL_WIDTH)) : ' '.repeat(LABEL_WIDTH)) + line),
    );
}

function amounts({ cpu, memory, gpu }: Held): string {
  const parts = [
    [cpu, 'CPU'],
    [memory, 'of memory'],
    [gpu, gpu === '1' ? 'GPU' : 'GPUs'],
  ];
  return listed(parts.filter(([amount]) => amount !== '0').map((part) => part.join(' ')));
}

function headline({ kind, name, namespace, stuck, since, state, held, findings }: Explanation): string {
  const subject = harmless(`${kind}/${name}${namespace && ` in ${namespace}`}`);
  if (state !== undefined) return `${subject} is ${paint('green', 'not stuck')}: ${harmless(state)}.`;
  if (/^(job-)?failed$/.test(findings[0]?.cause ?? ''))
    return `${subject} ${paint('red', 'failed')}${since ? ` ${age(since)} ago` : ''}.`;
  const holding = amounts(held) && `, holding ${amounts(held)}`;
  const how = stuck ? paint('red', 'stuck') : paint('yellow', 'waiting');
  return `${subject} has been ${how}${since ? ` for ${age(since)}` : ''}${holding}.`;
}

function deedLines({ time, message, count }: Deed): string[] {
  const when = ` ${`${age(time)} ago`.padStart(8)}  `;
  const lines = wrapped(`${message}${count > 1 ? ` (${count} times)` : ''}`, when.length);
  return lines.map((line, index) => (index === 0 ? when : ' '.repeat(when.length)) + line);
}

export function printAnswer(answer: Answer): void {
  print(headline(answer));
  const { findings, history } = answer;
  for (const { pods = [], why, logOf, log, next } of findings.slice(0, MAX_FINDINGS)) {
    const more = pods.length > MAX_NAMED ? [`${pods.length - MAX_NAMED} more`] : [];
    print();
    if (pods.length > 0) section(pods.length === 1 ? 'Pod' : 'Pods', [listed([...pods.slice(0, MAX_NAMED), ...more])]);
    section('Why', [why]);
    if (log && logOf) section('Log', [`${logOf.pod}, container ${logOf.container}`, ...log.map((line) => `  ${line}`)]);
    section('Next', next);
  }
  if (findings.length > MAX_FINDINGS)
    print(`\nThere are ${findings.length - MAX_FINDINGS} more; -o json has them all.`);
  if (history.length > 0) print();
  section('History', history.flatMap(deedLines));
}

const HEADINGS = ['NAMESPACE', 'NAME', 'FOR', 'CPU', 'MEMORY', 'GPU', 'WHY'];

function rowOf({ kind, namespace, name, since, held, findings }: Explanation): string[] {
  const lasting = findings.filter((finding) => isStuck(finding, Date.now()));
  const chain = lasting.slice(0, lasting.findIndex(({ link }) => !link) + 1 || 1);
  const why = harmless(
    chain
      .map((finding) => finding.why)
      .join(' ')
      .replace(/\s+/g, ' '),
  );
  const amounts = [held.cpu, held.memory, held.gpu].map((amount) => (amount === '0' ? '-' : amount));
  return [namespace || '-', `${kind}/${name}`, age(since) || '-', ...amounts, why];
}

/** The last column is cut, so that each object has one line. */
function fitted(rows: string[][]): string[][] {
  const widths = HEADINGS.slice(0, -1).map((heading, column) =>
    rows.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), heading.length),
  );
  const taken = widths.reduce((sum, width) => sum + width + 3, 0);
  const room = Math.max(LEAST_WHY_WIDTH, (process.stdout.columns || PIPED_WIDTH) - taken);
  const cut = (why: string): string => (why.length > room ? `${why.slice(0, room - 1)}…` : why);
  return rows.map((row) => [...row.slice(0, -1), cut(row.at(-1) ?? '')]);
}

export function printStuck(
  { items, held }: Pick<StuckObjects, 'items' | 'held'>,
  namespace: string | undefined,
  installed?: boolean,
): void {
  const [first] = items;
  if (!first) return warn(`Nothing is stuck${namespace ? ` in the namespace ${namespace}` : ''}.`);
  new Table(HEADINGS).print(fitted(items.map(rowOf)));
  const fixable = items.filter(({ findings }) => findings.some(({ cause }) => cause === 'sidecar-running')).length;
  print(`\n${items.length} stuck${amounts(held) && `, holding ${amounts(held)}`}.`);
  if (installed === false)
    print(`podtender is not installed here. It knows how to stop the sidecars of ${fixable || 'none'} of these.`);
  print(
    harmless(`For more: podtender explain ${first.namespace && `-n ${first.namespace} `}${first.kind}/${first.name}`),
  );
}

/** The fields that only steer the inquiry are no part of the answer. */
export function asData(value: object): unknown {
  return JSON.parse(JSON.stringify(value, (key, each: unknown) => (/^(involves|link)$/.test(key) ? undefined : each)));
}
