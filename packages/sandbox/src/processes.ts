import { spawn, type ChildProcess, type StdioOptions } from 'node:child_process';
import { closeSync, existsSync, mkdirSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { waitFor, withTimeout } from '@podtender/async';
import { lastLines, type Command } from '@podtender/programs';
import { waitWhileProgressing, type Probe } from './waiting.ts';

export interface StartOptions {
  env?: NodeJS.ProcessEnv;
  ipc?: boolean;
  /** The program cleans up and exits when its standard input closes, so it is stopped that way before any kill. */
  lifeline?: boolean;
}

const START_TIMEOUT_MS = 120_000;
const STOP_TIMEOUT_MS = 30_000;

/** A program in the background, in a process group of its own. */
export class Process {
  /** The exit code, or null after a signal. */
  readonly exited: Promise<number | null>;
  running = true;

  constructor(
    readonly name: string,
    readonly child: ChildProcess,
    readonly logFile: string,
  ) {
    this.exited = new Promise<number | null>((resolve) => {
      child.once('exit', resolve).once('error', () => resolve(null));
    }).finally(() => (this.running = false));
  }

  log(): string {
    return readFileSync(this.logFile, 'utf8');
  }

  signal(signal: NodeJS.Signals): void {
    try {
      if (this.running && this.child.pid !== undefined) process.kill(-this.child.pid, signal);
    } catch {
      // It ended in the meantime.
    }
  }

  async stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<number | null> {
    if (this.child.stdin) this.child.stdin.destroy();
    else this.signal(signal);
    await withTimeout(this.exited, STOP_TIMEOUT_MS, `stopping ${this.name}`).catch(() => this.signal('SIGKILL'));
    return this.exited;
  }

  /** Polls until `probe` gives a value, and fails at once, with the end of the log, if the program exits first. */
  async until<T>(what: string, probe: Probe<T>): Promise<T> {
    return waitFor(`${what} (see ${this.logFile})`, probe, {
      timeoutMs: START_TIMEOUT_MS,
      intervalMs: 50,
      signal: abortAtExit([this]),
    });
  }

  /** Like `until`, but keeps waiting while there is progress, for slow machines. Also fails if one of `others` exits. */
  async untilReady<T>(what: string, probe: Probe<T>, others: Process[] = []): Promise<T> {
    const signal = abortAtExit([this, ...others]);
    return waitWhileProgressing(`${what} (see ${this.logFile})`, probe, { log: () => this.log(), signal });
  }
}

function abortAtExit(processes: Process[]): AbortSignal {
  const gone = new AbortController();
  for (const each of processes) {
    void each.exited.then(() => {
      const log = existsSync(each.logFile) ? each.log() : '';
      gone.abort(new Error(`${each.name} exited; the end of ${each.logFile}:\n${lastLines(log)}`));
    });
  }
  return gone.signal;
}

/** A script that kills the last list of process groups it read when its stdin closes, as it does however we die. */
const REAPER = 'while read -r line; do groups=$line; done; for group in $groups; do kill -s KILL -- "-$group"; done';

/** The programs of one sandbox. None outlives the process that owns this object. */
export class Processes {
  readonly #running = new Map<Process, StartOptions>();
  readonly #reaper = spawn('/bin/sh', ['-c', REAPER], { detached: true, stdio: ['pipe', 'ignore', 'ignore'] });
  #closed = false;

  constructor(private readonly logDir: string) {
    mkdirSync(logDir, { recursive: true });
    this.#reaper.stdin.on('error', () => undefined);
  }

  start(name: string, [program, ...args]: Command, options: StartOptions = {}): Process {
    if (this.#closed) throw new Error('the sandbox is stopping');
    const logFile = join(this.logDir, `${name}.log`);
    const log = openSync(logFile, 'a');
    const stdio: StdioOptions = [options.lifeline ? 'pipe' : 'ignore', log, log, options.ipc ? 'ipc' : 'ignore'];
    const started = new Process(name, spawn(program, args, { env: options.env, detached: true, stdio }), logFile);
    closeSync(log);
    this.#running.set(started, options);
    this.#tellReaper();
    void started.exited.then(() => {
      this.#running.delete(started);
      this.#tellReaper();
    });
    return started;
  }

  /** Kills the running program of this name. Returns a function that starts it again. */
  async interrupt(name: string): Promise<() => Process> {
    const [found, options] = [...this.#running].find(([each]) => each.name === name) ?? [];
    const [program, ...args] = found?.child.spawnargs ?? [];
    if (!found || program === undefined) throw new Error(`${name} is not running`);
    await found.stop('SIGKILL');
    return () => this.start(name, [program, ...args], options);
  }

  /** Ends everything at once: a sandbox holds nothing that is worth a slow shutdown. */
  async close(): Promise<void> {
    this.#closed = true;
    const running = [...this.#running];
    // Namespaces first: they cannot end while a process inside has lost its parent outside.
    await Promise.all(running.filter(([, { lifeline }]) => lifeline).map(([each]) => each.stop()));
    await Promise.all(running.map(([each]) => each.stop('SIGKILL')));
    this.#reaper.stdin.end();
  }

  #tellReaper(): void {
    const groups = [...this.#running].flatMap(([{ child }, { lifeline }]) => (lifeline ? [] : (child.pid ?? [])));
    if (this.#reaper.stdin.writable) this.#reaper.stdin.write(`${groups.join(' ')}\n`);
  }
}
