import { scoped, sleep, supervise, type InTurn } from '@podtender/async';
import { discover } from '@podtender/kube';
import type { Manager, Term } from '@podtender/runtime';
import type { Settings } from './config.ts';
import { runFeed } from './feed.ts';
import type { FeedMetrics } from './metrics.ts';
import type { WatchedResource } from './resources.ts';
import { scopeOf } from './retire.ts';
import { Standby } from './standby.ts';

/** Competes for the Lease of one resource, and runs the resource's feeds while it holds it. */
export function leadFeeds(
  manager: Manager<Settings>,
  watched: WatchedResource,
  metrics: FeedMetrics,
  auditInTurn: InTurn,
): void {
  const { name, replica, settings, bus, kube, readiness } = manager;
  const { resource } = watched;
  const standby = new Standby(manager, resource);

  const runFeeds = ({ guard }: Term, namespaces: string[] | undefined, signal: AbortSignal): Promise<unknown> => {
    const shared = { ...watched, name, replica, settings, bus, kube, readiness, namespaces, guard, signal };
    const feeds = (namespaces ?? [undefined]).map((namespace) => {
      const own = {
        namespace,
        log: manager.log.child({ resource, namespace }),
        counters: metrics.of(resource, namespace),
        auditInTurn,
      };
      return runFeed({ ...shared, ...own }, standby);
    });
    return Promise.all(feeds);
  };
  const runTerm = async (term: Term): Promise<unknown> => {
    if (settings.namespaces.length === 0) return runFeeds(term, undefined, term.signal);
    const type = await discover(kube, resource, term.signal);
    if (type) return runFeeds(term, scopeOf(settings, type.namespaced), term.signal);
    // Until it is installed it counts as namespaced, so that its feeds can say that it is absent.
    return scoped(term.signal, async (absent) => {
      const feeds = runFeeds(term, scopeOf(settings, true), absent.signal);
      while (!absent.signal.aborted) {
        await sleep(settings.maxRetryDelay, absent.signal);
        if (await discover(kube, resource, absent.signal).catch(() => undefined)) absent.abort();
      }
      await feeds;
    });
  };
  const onFailure = (reason: string): void =>
    manager.log.warn({ resource }, `cannot tell whether the resource has namespaces: ${reason}`);

  standby.begin();
  manager.lead({ role: resource, lease: `watcher-${resource}`, topic: `the feeds of ${resource}` }, (term) =>
    term.run(async (signal) => {
      await supervise({ signal, onFailure }, () => runTerm(term));
      standby.begin();
    }),
  );
}
