import type { ClusterReader } from './cluster-reader.ts';
import type { Installation } from './installation.ts';

/** One thing that holds an object. */
export interface Finding {
  /** A fixed word for programs, such as `unknown-sidecar`. */
  cause: string;
  /** Whether this is something that podtender deals with, or Kubernetes' own reason. */
  concerns: 'podtender' | 'kubernetes';
  why: string;
  /** What to do. Each entry is a sentence or a command. */
  next: string[];
  since?: string | undefined;
  /** A step that objects go through when all is well. It counts as stuck only after a while. */
  passing?: boolean;
  /** The container whose last lines tell more. */
  logOf?: { pod: string; container: string; previous?: boolean } | undefined;
  /** The uids of other objects whose history belongs to this. */
  involves?: string[];
}

/** What the causes are read from. */
export interface Sources {
  reader: ClusterReader;
  podtender: Installation;
}

/** For what the services word as the second half of a sentence. */
export function sentence(text: string): string {
  return `${text.charAt(0).toUpperCase()}${text.slice(1).trimEnd().replace(/\.$/, '')}.`;
}

export function listed(names: string[]): string {
  return new Intl.ListFormat('en-GB').format(names);
}

/** Kubernetes writes times in one form, so they sort as text. */
export function inOrder(times: (string | null | undefined)[]): string[] {
  return times.flatMap((time) => time ?? []).sort();
}
