import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Programs } from '@podtender/programs';
import { Processes } from './processes.ts';

export type Progress = (message: string) => void;

/** A sandbox's folder, with the programs that run in it. */
export interface WorkDir {
  dir: string;
  processes: Processes;
  programs: Programs;
  progress: Progress;
  /** A path under the folder's `data`, which only its owner can read. */
  data(...parts: string[]): string;
  /** Writes a file under `data`, as JSON unless the content is a string, and returns its path. */
  write(name: string, content: unknown): string;
}

export function openWorkDir(dir: string, progress: Progress = () => undefined, signal?: AbortSignal): WorkDir {
  const data = (...parts: string[]): string => join(dir, 'data', ...parts);
  mkdirSync(dir, { recursive: true });
  mkdirSync(data(), { recursive: true, mode: 0o700 });
  return {
    dir,
    processes: new Processes(join(dir, 'logs')),
    programs: new Programs({ progress, signal }),
    progress,
    data,
    write(name, content) {
      mkdirSync(dirname(data(name)), { recursive: true });
      writeFileSync(data(name), typeof content === 'string' ? content : JSON.stringify(content, null, 2), {
        mode: 0o600,
      });
      return data(name);
    },
  };
}
