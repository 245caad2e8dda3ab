import { styleText } from 'node:util';

type Style = 'bold' | 'red' | 'green' | 'yellow';

/** Styles the text, but only on a terminal, and not with NO_COLOR or TERM=dumb. */
export function paint(style: Style, text: string): string {
  const { stdout, env } = process;
  return stdout.isTTY && !env.NO_COLOR && env.TERM !== 'dumb'
    ? styleText(style, text, { validateStream: false })
    : text;
}
