import {
  counted,
  isStuck,
  listed,
  rootOf,
  type Explanation,
  type Finding,
  type Held,
  type RootCause,
  type StuckObjects,
} from '@podtender/diagnosis';
import { paint } from '../colour.ts';
import { age, harmless, print, Table } from '../output.ts';
import type { Answer, HistoryEvent, Logged } from './evidence.ts';

const LABEL_WIDTH = 'History:  '.length;
const MAX_NAMED = 3;
const MAX_FINDINGS = 10;
const MAX_SUMMARY = 300;
const UNSURE = 'podtender is unsure: this may be normal progress.';
const LEAST_WHY_WIDTH = 30;
/** The width of a row when the output is a pipe or a file. */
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

/** One line, and only its first sentence unless the finding has a summary. */
export function summaryOf({ summary, why }: Finding): string {
  const text = (summary ?? why.replace(/(?<=[a-z)\d]\.) (It has been restarted|Wait|If|The scheduler).*/s, '')).replace(
    /\s+/g,
    ' ',
  );
  return harmless(text.length > MAX_SUMMARY ? `${text.slice(0, MAX_SUMMARY - 1)}…` : text);
}

/** `isComplete` is false when something could not be read. */
function headline(
  { kind, name, namespace, stuck, since, state, held, findings }: Explanation,
  isComplete: boolean,
): string {
  const subject = harmless(`${kind}/${name}${namespace && ` in ${namespace}`}`);
  const root = rootOf(findings, Date.now());
  if (!root) {
    const how = isComplete ? `is ${paint('green', 'not stuck')}` : `could ${paint('yellow', 'not be checked fully')}`;
    return `${subject} ${how}: ${harmless(state ?? '')}.`;
  }
  if (/^(job-)?failed$/.test(findings[0]?.cause ?? ''))
    return `${subject} ${paint('red', 'failed')}${since ? ` ${age(since)} ago` : ''}: ${summaryOf(root)}`;
  const holding = amounts(held) && `, holding ${amounts(held)}`;
  const how = stuck ? paint('red', 'stuck') : paint('yellow', 'waiting');
  const isUnsure = stuck && findings.every((each) => each.unsure ?? !isStuck(each, Date.now()));
  return `${subject} ${isUnsure ? 'may have' : 'has'} been ${how}${since ? ` for ${age(since)}` : ''}${holding}: ${summaryOf(root)}`;
}

function historyLines({ time, message, count }: HistoryEvent): string[] {
  const when = ` ${`${age(time)} ago`.padStart(8)}  `;
  const lines = wrapped(`${message}${count > 1 ? ` (${count} times)` : ''}`, when.length);
  return lines.map((line, index) => (index === 0 ? when : ' '.repeat(when.length)) + line);
}

export function some(names: string[], most = MAX_NAMED): string {
  return listed([...names.slice(0, most), ...(names.length > most ? [`${names.length - most} more`] : [])]);
}

function printLog({ log, logOf }: Finding & Logged): void {
  if (log && logOf) section('Log', [`${logOf.pod}, container ${logOf.container}`, ...log.map((line) => `  ${line}`)]);
}

function printFinding(finding: Finding & Logged): void {
  const { pods = [], why, next, link, unsure } = finding;
  if (pods.length > 0) section(pods.length === 1 ? 'Pod' : 'Pods', [some(pods)]);
  section('Why', [why, ...(unsure && !link ? [UNSURE] : [])]);
  printLog(finding);
  // Omit the advice for a symptom, which would distract from its cause.
  if (!link || !finding.logOf) section('Next', next);
}

function printRest(count: number): void {
  if (count > MAX_FINDINGS) print(`\nThere are ${count - MAX_FINDINGS} more; -o json has them all.`);
}

export function printAnswer(answer: Answer, isComplete = true): void {
  print(headline(answer, isComplete));
  const { findings, history } = answer;
  for (const finding of findings.slice(0, MAX_FINDINGS)) {
    print();
    printFinding(finding);
  }
  printRest(findings.length);
  if (history.length > 0) print();
  section('History', history.flatMap(historyLines));
}

export type LoggedCause = RootCause & Logged & { symptoms: (Finding & Logged)[] };

/** One entry for each root cause. */
export function printCauses(causes: LoggedCause[]): void {
  const [first] = causes;
  if (!first) return;
  const how = first.final ? paint('red', 'failed') : first.stuck ? paint('red', 'stuck') : paint('yellow', 'waiting');
  const verb = first.holds.length === 1 ? (first.final ? 'has' : 'is') : first.final ? 'have' : 'are';
  print(`${harmless(some(first.holds))} ${verb} ${how}: ${summaryOf(first)}`);
  for (const cause of causes.slice(0, MAX_FINDINGS)) {
    print();
    section('Holds', [some(cause.holds, MAX_FINDINGS)]);
    for (const symptom of cause.symptoms.slice(0, MAX_NAMED)) {
      section('Seen', [symptom.why]);
      printLog(symptom);
    }
    printFinding(cause);
  }
  printRest(causes.length);
}

/** The message for when nothing is stuck. It does not claim that if something could not be read. */
export function nothingStuck(scope: string, waiting: number, isComplete: boolean): string {
  const rest =
    waiting > 0
      ? ` ${counted(waiting, 'object')} ${waiting === 1 ? 'is' : 'are'} still starting or waiting; add --all to see for what.`
      : '';
  return isComplete
    ? `Nothing is stuck${scope}.${rest}`
    : `Not everything could be read, so it is not known whether anything is stuck${scope}.`;
}

const HEADINGS = ['NAMESPACE', 'NAME', 'FOR', 'CPU', 'MEMORY', 'GPU', 'WHY'];

function rowOf({ kind, namespace, name, since, held, findings }: Explanation): string[] {
  const lasting = findings.filter((finding) => isStuck(finding, Date.now()));
  const root = rootOf(findings, Date.now());
  const chain = [...lasting.filter(({ link }) => link).slice(0, 2), ...(root && !root.link ? [root] : [])];
  const why = harmless(
    chain
      .map(({ why, unsure }) => (unsure ? `Unsure: ${why}` : why))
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

export function printStuck({ items, held }: Pick<StuckObjects, 'items' | 'held'>, installed?: boolean): void {
  const [first] = items;
  if (!first) return;
  new Table(HEADINGS).print(fitted(items.map(rowOf)));
  const fixable = items.filter(({ findings }) => findings.some(({ cause }) => cause === 'sidecar-running')).length;
  print(`\n${items.length} stuck${amounts(held) && `, holding ${amounts(held)}`}.`);
  if (installed === false)
    print(`podtender is not installed here. It knows how to stop the sidecars of ${fixable || 'none'} of these.`);
  print(
    harmless(`For more: podtender explain ${first.namespace && `-n ${first.namespace} `}${first.kind}/${first.name}`),
  );
}

/** Leaves internal fields out of the output. */
export function asData(value: object): unknown {
  return JSON.parse(
    JSON.stringify(value, (key, each: unknown) =>
      /^(involves|link|summary|notBefore|lastRunAt|needs|root|run)$/.test(key) ? undefined : each,
    ),
  );
}
