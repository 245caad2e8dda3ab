import { hash } from 'node:crypto';
import { oneAtATime, scoped, sleep, supervise, type InTurn } from '@podtender/async';
import { discover } from '@podtender/kube';
import type { Manager, Role, Term } from '@podtender/runtime';
import type { Settings } from './config.ts';
import { runFeed } from './feed.ts';
import type { FeedMetrics } from './metrics.ts';
import type { WatchedResource } from './resources.ts';
import { scopeOf } from './retire.ts';
import { Standby } from './standby.ts';

/** Gives a function that competes for the Lease of one resource, and runs the resource's feeds while it holds it. */
function feedsOf(
  manager: Manager<Settings>,
  watched: WatchedResource,
  metrics: FeedMetrics,
  auditInTurn: InTurn,
): (under: Role['under']) => void {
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
    // Until its CRD is installed, assume the resource is namespaced, so that its feeds can report it as absent.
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
  return (under) =>
    manager.lead({ role: resource, lease: `watcher-${resource}`, topic: `the feeds of ${resource}`, under }, (term) =>
      term.run(async (signal) => {
        await supervise({ signal, onFailure }, () => runTerm(term));
        standby.begin();
      }),
    );
}

/**
 * Replicas that watch the same resources compete for one Lease, and only that is renewed often. The resources' own Leases
 * keep two replicas with different settings, as in a rollout, from writing the same feed.
 */
export function leadFeeds(manager: Manager<Settings>, metrics: FeedMetrics): void {
  const { watched, podName, podUid } = manager.settings;
  const pod = podName && podUid ? { name: podName, uid: podUid } : undefined;
  const auditInTurn = oneAtATime();
  const all = watched.map((resource) => feedsOf(manager, resource, metrics, auditInTurn));
  const names = watched.map(({ resource }) => resource).sort();
  const lease = `watcher.${hash('sha256', names.join()).slice(0, 8)}`;
  manager.lead({ lease, topic: 'its feeds' }, (term) => all.forEach((lead) => lead({ lease, term, pod })));
}
