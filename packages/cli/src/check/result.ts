import { messageOf } from '@podtender/async';
import { isApiError } from '@podtender/kube';
import { paint } from '../colour.ts';
import { harmless, print } from '../output.ts';

export interface Outcome {
  status: 'passed' | 'warning' | 'failed';
  message: string;
  remedy?: string | undefined;
}

export interface Result extends Outcome {
  /** A fixed word for programs. */
  name: string;
}

export const passed = (message: string): Outcome => ({ status: 'passed', message });
export const warning = (message: string, remedy?: string): Outcome => ({ status: 'warning', message, remedy });
export const failed = (message: string, remedy: string): Outcome => ({ status: 'failed', message, remedy });

/** An error in one check does not stop the others. A check that RBAC forbids does not count as failed. */
export async function attempt(name: string, check: () => Promise<Outcome>): Promise<Result> {
  try {
    return { name, ...(await check()) };
  } catch (error) {
    if (isApiError(error, 403)) return { name, ...warning(`not checked: ${error.status.message ?? 'you may not'}`) };
    return { name, ...failed(messageOf(error), 'Fix that, and check again.') };
  }
}

export function hasFailed(results: Result[]): boolean {
  return results.some(({ status }) => status === 'failed');
}

const MARKS = { passed: ['green', 'ok'], warning: ['yellow', 'note'], failed: ['red', 'FAILED'] } as const;
const NAME_WIDTH = 18;

export function printResults(results: Result[]): void {
  for (const { name, status, message, remedy } of results) {
    const [colour, mark] = MARKS[status];
    print(`${paint(colour, mark.padEnd(7))} ${harmless(`${name.padEnd(NAME_WIDTH)} ${message}`)}`);
    if (remedy) print(`${' '.repeat(NAME_WIDTH + 9)}${harmless(remedy)}`);
  }
}
