import type { Page } from '@podtender/contracts';
import { EXIT, Failure } from './exit.ts';
import { isDataFormat, printData, warn } from './output.ts';

/** Prints a list as data or through `show`. A list that is not synced is flagged in `synced`, or by the exit code. */
export function printList<T>(
  { items, synced, reason }: Page<T>,
  output: string | undefined,
  show: (items: T[]) => void,
): void {
  if (isDataFormat(output)) printData(output, { items, synced });
  else if (items.length > 0 || synced) show(items);
  if (synced) return;
  const message = `not synced, so this may be out of date or incomplete: ${reason ?? ''}`;
  if (!isDataFormat(output)) throw new Failure(message, EXIT.notSynced);
  warn(message);
}

export function pairs(values: Record<string, string> | undefined): string {
  return (
    Object.entries(values ?? {})
      .map((pair) => pair.join('='))
      .join() || '-'
  );
}
