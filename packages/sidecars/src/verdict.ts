import { formatDuration } from '@podtender/async';
import type { CallResult, ExecResult } from '@podtender/kube';
import type { Stop } from './stop.ts';

interface Failure {
  why: string;
  /** The same action will fail again, since the container's image or settings do not allow it. */
  lasting?: boolean;
  /** The sidecar's own settings may be the cause, so its rule's hint applies. */
  advisable?: boolean;
}

/** What came of a stop command. Accepted does not mean stopped: only the container's status proves that. */
export type Verdict = { accepted: true } | ({ accepted: false } & Failure);

/** The exit code of a command that was killed because its container ended. */
const KILLED = 137;
const NOT_MOUNTED = /not mounted|mountpoint not found|no mount point specified/i;
const BUSYBOX_NOT_MOUNTED = /umount: can't unmount .*: Invalid argument/;
const CONTAINER_GONE =
  /container not found|container is not (created or )?running|in a (stopped|deleted) state|CONTAINER_EXITED|no running task|pods? "[^"]*" not found|pod does not exist/i;

/** A command's output may hold secrets, so only these phrases from it are ever reported. */
const KNOWN_CAUSE =
  /(rclone|JuiceFS) has uploads pending|(rclone|JuiceFS)'s cache cannot be read|rclone's command names no mount by its absolute path|target is busy|device or resource busy|permission denied|operation not permitted|must be superuser|no such file or directory|executable file not found|transport endpoint is not connected|not found/i;

function knownCause(text: string): string {
  const phrase = KNOWN_CAUSE.exec(text)?.[0];
  return phrase ? ` (${phrase.toLowerCase()})` : '';
}

/** A proxy's error may quote the request, whose query holds the command. */
function withoutCommand(message: string): string {
  return message.replace(/\?[^\s"]*command=[^\s"]*/g, '').slice(0, 300);
}

const NO_PROGRAM = /executable file not found|exec: "[^"]*": stat .*no such file/i;
/** The endpoint is switched off, or wants a credential. */
const PERMANENT_STATUSES = [401, 403, 404, 405];

function couldNotRun(message: string, { method }: Stop): Failure {
  const why = `the container runtime could not run ${method}`;
  if (!NO_PROGRAM.test(message)) return { why: why + knownCause(message) };
  const shell = /exec: "(\/\w+)*\/?((ba)?sh)"/.exec(message)?.[2];
  const cause = `the image has no ${shell ?? 'such program'}; use an image that has, or a rule with another action`;
  return { why: `${why} (executable file not found): ${cause}`, lasting: true };
}

function failureOf(result: ExecResult | CallResult, stop: Stop, timeoutMs: number): Failure | undefined {
  const { method } = stop;
  switch (result.kind) {
    case 'exited': {
      const { code, stderr } = result;
      const fine = code === 0 || code === KILLED || NOT_MOUNTED.test(stderr) || BUSYBOX_NOT_MOUNTED.test(stderr);
      return fine ? undefined : { why: `${method} exited with ${code}${knownCause(stderr)}`, advisable: true };
    }
    case 'answered': {
      const { status } = result;
      if (status >= 200 && status < 300) return undefined;
      return {
        why: `${method} was answered with ${status}`,
        lasting: PERMANENT_STATUSES.includes(status),
        advisable: true,
      };
    }
    // Some proxies exit before they answer.
    case 'hung-up':
      return undefined;
    case 'refused': {
      if (CONTAINER_GONE.test(result.message)) return undefined;
      const call = 'command' in stop ? 'exec' : 'port-forward';
      return { why: `the API server answered the ${call} with ${result.code}: ${withoutCommand(result.message)}` };
    }
    case 'failed':
      return CONTAINER_GONE.test(result.message) ? undefined : couldNotRun(result.message, stop);
    case 'timed-out':
      return {
        why: `${method} has not returned after ${formatDuration(timeoutMs)}; it may still be flushing data, so it is left to run`,
      };
    case 'cut-off':
      if ('request' in stop && /connection refused/i.test(result.message))
        return { why: `nothing listens for ${method}`, advisable: true };
      return { why: `${method} gave no result: ${withoutCommand(result.message)}` };
  }
}

/** Only exit code 0 proves that no data would be lost. */
export function judgeDrain(result: ExecResult | CallResult, drain: Stop, timeoutMs: number): Verdict {
  if (result.kind === 'exited' && result.code === 0) return { accepted: true };
  const { why = `${drain.method} was cut short`, lasting = false } = failureOf(result, drain, timeoutMs) ?? {};
  return { accepted: false, lasting, why: `${why}, and a stop could lose what the pod has written` };
}

export function judge(result: ExecResult | CallResult, stop: Stop, timeoutMs: number): Verdict {
  const failure = failureOf(result, stop, timeoutMs);
  return failure ? { accepted: false, ...failure } : { accepted: true };
}
