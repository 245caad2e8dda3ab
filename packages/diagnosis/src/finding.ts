import { shellQuote } from '@podtender/async';
import type { Labels } from '@podtender/kube';
import type { Policy } from '@podtender/sidecars';
import type { Cause } from './cause.ts';
import type { ContainerLog, Named, Reader } from './reader.ts';

/** A request to the API server, as a webhook's rules name it. */
export interface ApiRequest {
  operation: 'CREATE' | 'UPDATE' | 'DELETE';
  /** Such as `replicasets.apps` or `pods/status`. */
  resource: string;
  labels?: Labels | undefined;
}

/** One thing that blocks an object. */
export interface Finding {
  /** A fixed word for programs, such as `unknown-sidecar`. */
  cause: Cause;
  /** Whether this is something that podtender deals with, or Kubernetes' own reason. */
  concerns: 'podtender' | 'kubernetes';
  why: string;
  /** A short form of `why`, for the first line of the output. */
  summary?: string | undefined;
  /** What to do. Each entry is a sentence or a command. */
  next: string[];
  since?: string | undefined;
  /** A step that objects go through when all is healthy. It counts as stuck only after a while. */
  passing?: boolean;
  /** Does not count as stuck before this time, such as the workload's own deadline. In milliseconds since 1970. */
  notBefore?: number;
  /** It may be normal progress. */
  unsure?: boolean;
  /** When the container's crashed run began, in milliseconds since 1970. */
  lastRunAt?: number | undefined;
  /** The API requests that would end this state, so a webhook that intercepts them may be the cause. */
  needs?: ApiRequest[];
  /** Identifies the root cause, so that differently worded findings on several objects can be merged. */
  root?: string;
  /** Waiting will not fix it. */
  final?: boolean;
  /** Only a symptom: the findings after it have the cause. */
  link?: boolean;
  /** The container whose log says more. */
  logOf?: ContainerLog | undefined;
  /** The uids of other objects that are part of this finding. */
  involves?: string[];
  /** The affected pods, when the finding is reported on something other than a single pod. */
  pods?: string[];
}

/** A finding whose other fields the caller fills in. */
export type Found = Pick<Finding, 'cause' | 'why'> & Partial<Finding>;

/** What is known of the installed podtender. */
export interface Podtender {
  policy: Policy;
  dryRun: boolean;
  /** Undefined when unknown. */
  installed: boolean | undefined;
  /** Why a podtender service will do nothing in a namespace, and the remedy. Undefined if no reason is known. */
  whyIdle(service: string, namespace: string): Promise<string | undefined>;
  /** Undefined when the provisioner cannot be asked. */
  leaseOf(volume: string): Promise<{ leased: boolean | null; node?: string | undefined } | undefined>;
}

/** What the causes are read from. */
export interface Sources {
  reader: Reader;
  podtender: Podtender;
  now: number;
  /** Whether a finding may repeat what a container's command printed. */
  quotesOutput: boolean;
}

/** A step that can be pasted into a shell. Whatever the cluster's text holds, each word stays one word. */
export function command(...words: string[]): string {
  return `  ${words.map(shellQuote).join(' ')}`;
}

/** Such as `kubectl delete pod -n shop web-0`. */
export function kubectl(verb: string, type: string, { namespace, name }: Named, ...flags: string[]): string {
  // A pod's reference to a Secret is not validated, so keep a name that starts with `-` from becoming a flag.
  const rest = name.startsWith('-') ? [...flags, '--', name] : [name, ...flags];
  return command('kubectl', ...verb.split(' '), type, ...(namespace ? ['-n', namespace] : []), ...rest);
}

export function patch(type: string, named: Named, change: object): string {
  return kubectl(
    'patch',
    type,
    named,
    `--type=${Array.isArray(change) ? 'json' : 'merge'}`,
    '-p',
    JSON.stringify(change),
  );
}

/** Turns a service's message, which is a sentence fragment, into a sentence. */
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

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
