import { listed } from '@podtender/diagnosis';

const MAX_NAMED = 6;

/** What the user is told beside a Migrator. */
export interface Notes {
  /** What must be changed for the Migrator to work. */
  edits: string[];
  /** Edits that copy something from the hook's pod, such as a volume, to the application's. */
  additions: string[];
  /** What was assumed, or could not be carried over. */
  checks: string[];
}

export function someOf(names: string[]): string {
  const rest = names.length - MAX_NAMED;
  return listed(rest > 1 ? [...names.slice(0, MAX_NAMED), `${rest} more`] : names);
}
