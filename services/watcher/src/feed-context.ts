import type { Guard, InTurn } from '@podtender/async';
import type { Manager } from '@podtender/runtime';
import type { Settings } from './config.ts';
import type { FeedCounters } from './metrics.ts';
import type { WatchedResource } from './resources.ts';

/** One resource, in one namespace or in all, during one leader's term. */
export interface FeedContext
  extends
    WatchedResource,
    Pick<Manager<Settings>, 'settings' | 'log' | 'bus' | 'kube' | 'readiness' | 'name' | 'replica'> {
  namespace: string | undefined;
  /** This feed's namespace and its siblings'; undefined when there is one feed for all. */
  namespaces: string[] | undefined;
  /** Aborts when the feed is to end. */
  signal: AbortSignal;
  guard: Guard;
  counters: FeedCounters;
  /** Shared by all feeds. NATS serves a connection in order, so audits that start together hold up every publish. */
  auditInTurn: InTurn;
}
