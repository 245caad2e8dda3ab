import { formatDuration } from '@podtender/async';
import { Option } from 'commander';
import { stringify } from 'yaml';
import { paint } from './colour.ts';

function escaped(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** Text from a cluster must not be able to drive the terminal, or reorder what it shows. */
export function harmless(text: string): string {
  return text.replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, escaped);
}

export function print(line = ''): void {
  process.stdout.write(`${line}\n`);
}

export function warn(message: string): void {
  process.stderr.write(`${harmless(message)}\n`);
}

export function age(since: string | null | undefined): string {
  return since ? formatDuration(Math.max(0, Math.round((Date.now() - Date.parse(since)) / 1000) * 1000)) : '';
}

const TROUBLE = /^(Warning|Failed|Error|NotReady|CrashLoopBackOff|ImagePullBackOff|OOMKilled|silent)$/;

function coloured(cell: string): string {
  return TROUBLE.test(cell) ? paint('red', cell) : cell;
}

/** Aligned columns as kubectl prints them. Rows may be added later, as a watch does, under the same headings. */
export class Table {
  readonly #widths: number[] = [];
  #headings: string[] | undefined;

  constructor(headings: string[]) {
    this.#headings = headings;
  }

  print(rows: string[][]): void {
    if (rows.length === 0) return;
    const cells = [...(this.#headings ? [this.#headings] : []), ...rows].map((row) => row.map(harmless));
    const headed = this.#headings !== undefined;
    this.#headings = undefined;
    for (const row of cells)
      row.forEach((cell, column) => (this.#widths[column] = Math.max(this.#widths[column] ?? 0, cell.length)));
    const line = (row: string[]): string =>
      row
        .map((cell, column) => coloured(cell) + ' '.repeat((this.#widths[column] ?? 0) - cell.length))
        .join('   ')
        .trimEnd();
    print(cells.map((row, index) => (headed && index === 0 ? paint('bold', line(row)) : line(row))).join('\n'));
  }
}

export type DataFormat = 'json' | 'yaml';

export function outputOption(...further: string[]): Option {
  return new Option('-o, --output <format>', 'print for a program, and not a table').choices([
    'json',
    'yaml',
    ...further,
  ]);
}

export function isDataFormat(format: string | undefined): format is DataFormat {
  return format === 'json' || format === 'yaml';
}

/** In a stream, each value is one line of JSON or one YAML document. */
export function printData(format: DataFormat, value: unknown, { stream = false } = {}): void {
  const text =
    format === 'yaml'
      ? `${stream ? '---\n' : ''}${stringify(value).trimEnd()}`
      : JSON.stringify(value, null, stream ? 0 : 2);
  // JSON and YAML both double-quote a string with these control characters, but do not escape them.
  print(text.replace(/[\u007f-\u009f]/g, escaped));
}
