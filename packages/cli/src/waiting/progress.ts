// What `wait` shows while it waits.
import { clearScreenDown, moveCursor } from 'node:readline';
import { paint } from '../colour.ts';
import { harmless } from '../output.ts';

export interface Line {
  key: string;
  label: string;
  outcome: 'done' | 'waiting' | 'failed';
  text: string;
  /** Replaces `text` on a terminal. It may change every second. */
  live?: string | undefined;
}

export interface Progress {
  show(lines: Line[]): void;
  /** Shows a problem with the wait itself; undefined clears it. */
  warn(message: string | undefined): void;
}

/** For a pipe or a log: one line for each change. */
export function printChanges(write: (line: string) => void): Progress {
  const said = new Map<string, string | undefined>();
  const say = (key: string, line: string | undefined): void => {
    if (line !== undefined && said.get(key) !== line) write(harmless(line));
    said.set(key, line);
  };
  return {
    show: (lines) => lines.forEach(({ key, label, text }) => say(key, `${label}: ${text}`)),
    warn: (message) => say('', message),
  };
}

const MARKS = { done: ['green', '✓'], waiting: ['yellow', '…'], failed: ['red', '✗'] } as const;

/** For a terminal: one line for each object, redrawn in place. What does not fit the screen is counted. */
export function redraw(stream: NodeJS.WriteStream): Progress {
  let [drawn, trouble]: [string[], string | undefined] = [[], undefined];
  let last: Line[] = [];
  const draw = (): void => {
    const [columns, room] = [(stream.columns || 80) - 3, Math.max(1, (stream.rows || 24) - 3)];
    const shown = last.length > room ? last.filter(({ outcome }) => outcome !== 'done').slice(0, room) : last;
    const width = Math.max(...shown.map(({ label }) => label.length));
    const rows = shown.map(({ label, outcome, text, live = text }) => {
      const [colour, mark] = MARKS[outcome];
      return `${paint(colour, mark)} ${harmless(`${label.padEnd(width)}  ${live}`).slice(0, columns)}`;
    });
    const done = last.filter(({ outcome }) => outcome === 'done').length;
    if (shown.length < last.length) rows.push(`  ${done} of ${last.length} are done`);
    if (trouble) rows.push(`  ${harmless(trouble).slice(0, columns)}`);
    if (rows.join() === drawn.join()) return;
    moveCursor(stream, 0, -drawn.length);
    clearScreenDown(stream);
    stream.write(rows.map((row) => `${row}\n`).join(''));
    drawn = rows;
  };
  return {
    show(lines) {
      last = lines;
      draw();
    },
    warn(message) {
      trouble = message;
      draw();
    },
  };
}
