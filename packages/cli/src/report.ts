import { messageOf } from '@podtender/async';
import { BadRequest, NotSynced } from '@podtender/contracts';
import { BadSetting } from '@podtender/runtime/settings';
import { EXIT, Failure } from './exit.ts';
import { harmless } from './output.ts';

/** Prints why a command has failed, and gives its exit code. */
export function report(error: unknown): number {
  const lines = error instanceof Error && error.message ? error.message.split('\n') : [messageOf(error)];
  process.stderr.write(`podtender: ${lines.map(harmless).join('\n')}\n`);
  if (error instanceof Failure) return error.exitCode;
  if (error instanceof NotSynced) return EXIT.notSynced;
  return error instanceof BadSetting || error instanceof BadRequest ? EXIT.usage : EXIT.failed;
}
