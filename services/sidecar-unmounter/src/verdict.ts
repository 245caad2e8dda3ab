import { formatDuration } from '@podtender/async';
import type { ExecResult } from '@podtender/kube';
import type { StopCommand } from './fluid.ts';

/** What came of a stop command. Accepted does not mean stopped: only the container's status proves that. */
export type Verdict = { accepted: true } | { accepted: false; why: string };

/** The container ended and took the command with it. */
const KILLED = 137;
const NOT_MOUNTED = /not mounted|mountpoint not found|no mount point specified/i;
const BUSYBOX_NOT_MOUNTED = /umount: can't unmount .*: Invalid argument/;
const CONTAINER_GONE =
  /container not found|container is not (created or )?running|in a (stopped|deleted) state|CONTAINER_EXITED|no running task|pods? "[^"]*" not found|pod does not exist/i;

/** A command's output may hold secrets, so of that only these phrases are ever repeated. */
const KNOWN_CAUSE =
  /target is busy|device or resource busy|permission denied|operation not permitted|must be superuser|no such file or directory|executable file not found|transport endpoint is not connected|not found/i;

function knownCause(text: string): string {
  const phrase = KNOWN_CAUSE.exec(text)?.[0];
  return phrase ? ` (${phrase.toLowerCase()})` : '';
}

/** A proxy's error may quote the request, whose query holds the command. */
function withoutCommand(message: string): string {
  return message.replace(/\?[^\s"]*command=[^\s"]*/g, '').slice(0, 300);
}

function whyFailed(result: ExecResult, { method }: StopCommand, timeoutMs: number): string | undefined {
  switch (result.kind) {
    case 'exited': {
      const { code, stderr } = result;
      const fine = code === 0 || code === KILLED || NOT_MOUNTED.test(stderr) || BUSYBOX_NOT_MOUNTED.test(stderr);
      return fine ? undefined : `${method} exited with ${code}${knownCause(stderr)}`;
    }
    case 'refused':
      if (CONTAINER_GONE.test(result.message)) return undefined;
      return `the API server answered the exec with ${result.code}: ${withoutCommand(result.message)}`;
    case 'failed':
      if (CONTAINER_GONE.test(result.message)) return undefined;
      return `the container runtime could not run ${method}${knownCause(result.message)}`;
    case 'timed-out':
      return `${method} has not returned after ${formatDuration(timeoutMs)}; it may still be flushing data, so it is left to run`;
    case 'cut-off':
      return `${method} gave no result: ${withoutCommand(result.message)}`;
  }
}

export function judge(result: ExecResult, stop: StopCommand, timeoutMs: number): Verdict {
  const why = whyFailed(result, stop, timeoutMs);
  return why === undefined ? { accepted: true } : { accepted: false, why };
}
