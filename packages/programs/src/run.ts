import { basename } from 'node:path';
import { execa } from 'execa';

export type Command = readonly [string, ...string[]];

export function lastLines(text: string): string {
  return text.trim().split('\n').slice(-8).join('\n');
}

interface RunOptions {
  cwd?: string;
  /** Replaces this process's environment. */
  env?: NodeJS.ProcessEnv;
  timeout?: number;
  signal?: AbortSignal | undefined;
}

/** Runs a program to its end and gives its output. A failure quotes the end of what it printed. */
export async function run([program, ...args]: Command, { signal, ...options }: RunOptions = {}): Promise<string> {
  const settings = { timeout: 120_000, stdin: 'ignore', extendEnv: !options.env, stripFinalNewline: false } as const;
  const { failed, stdout, stderr, shortMessage } = await execa(program, args, {
    ...settings,
    ...options,
    cancelSignal: signal,
    reject: false,
  });
  if (failed) throw new Error(`${basename(program)} failed: ${lastLines(stderr || stdout) || shortMessage}`);
  return stdout;
}
