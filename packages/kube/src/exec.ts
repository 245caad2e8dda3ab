import { messageOf } from '@podtender/async';
import type { Kube } from './client.ts';
import { ApiError, parseStatus, type Status } from './errors.ts';
import { pathOf, PODS } from './paths.ts';
import { openChannels } from './socket.ts';

export interface ExecRequest {
  namespace: string;
  pod: string;
  container: string;
  /** Run as it is, with no shell. */
  command: string[];
  timeoutMs: number;
}

export type ExecResult =
  | { kind: 'exited'; code: number; stderr: string }
  /** The API server or the kubelet would not start it. */
  | { kind: 'refused'; code: number; message: string }
  /** The container runtime could not run it. */
  | { kind: 'failed'; message: string }
  /** After `timed-out` or `cut-off` the command may have run, or still be running: closing the socket does not end it. */
  | { kind: 'timed-out' }
  | { kind: 'cut-off'; message: string };

const STDERR = 2;
const STATUS = 3;
const MAX_KEPT_CHARACTERS = 4096;

function resultOf(status: Status, stderr: string): ExecResult {
  if (status.status === 'Success') return { kind: 'exited', code: 0, stderr };
  const code = status.details?.causes?.find((cause) => cause.reason === 'ExitCode')?.message;
  return code ? { kind: 'exited', code: Number(code), stderr } : { kind: 'failed', message: status.message ?? '' };
}

function endedEarly(error: Error | undefined): ExecResult {
  if (error instanceof ApiError) return { kind: 'refused', code: error.code, message: error.status.message ?? '' };
  return { kind: 'cut-off', message: error ? messageOf(error) : 'the connection closed' };
}

/** Runs a command in a container. It keeps the end of stderr, discards stdout, and never rejects. */
export function exec(kube: Kube, request: ExecRequest): Promise<ExecResult> {
  const query = new URLSearchParams({ container: request.container, stdout: 'true', stderr: 'true' });
  for (const argument of request.command) query.append('command', argument);
  const target = `${pathOf(PODS, request.namespace, request.pod)}/exec?${query.toString()}`;
  return new Promise((resolve) => {
    let stderr = '';
    const finish = (result: ExecResult): void => {
      clearTimeout(timer);
      resolve(result);
      void opening.then((socket) => socket?.terminate());
    };
    const timer = setTimeout(() => finish({ kind: 'timed-out' }), request.timeoutMs);
    const opening = openChannels(kube, target, {
      onFrame(channel, data) {
        if (channel === STDERR) stderr = (stderr + data.toString()).slice(-MAX_KEPT_CHARACTERS);
        if (channel === STATUS && data.length > 0) finish(resultOf(parseStatus(data.toString()), stderr));
      },
      onEnd: (error) => finish(endedEarly(error)),
    }).catch((error: unknown) => void finish({ kind: 'cut-off', message: messageOf(error) }));
  });
}
