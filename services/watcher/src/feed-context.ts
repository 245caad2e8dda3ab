import type { Term } from '@podtender/kube';
import type { ServiceContext } from '@podtender/service';
import type { Settings } from './config.ts';
import type { FeedCounters } from './metrics.ts';
import type { WatchedResource } from './resources.ts';

/** One resource, in one namespace or in all, during one leader's term. */
export interface FeedContext
  extends WatchedResource, Pick<ServiceContext<Settings>, 'settings' | 'log' | 'bus' | 'kube' | 'waits' | 'replica'> {
  namespace: string | undefined;
  /** This feed's namespace and its siblings'; undefined when there is one feed for all. */
  namespaces: string[] | undefined;
  term: Term;
  counters: FeedCounters;
}
