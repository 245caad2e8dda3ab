import { every, sleep, supervise } from '@podtender/async';
import { readCheckpoints, StateStore, storedSequences } from '@podtender/bus';
import { feedName, isSilent, stateFilter, type Checkpoint } from '@podtender/contracts';
import type { Manager } from '@podtender/runtime';
import type { Settings } from './config.ts';

/** The namespaces that have a feed of their own for a resource; undefined when one feed covers all. */
export function scopeOf(settings: Pick<Settings, 'namespaces'>, namespaced: boolean): string[] | undefined {
  return namespaced && settings.namespaces.length > 0 ? [...settings.namespaces].sort() : undefined;
}

/** Undefined if the feed is still configured. Otherwise, a test for the subjects that another feed took over. */
function successorOf(
  settings: Settings,
  checkpoint: Checkpoint,
  all: Checkpoint[],
): ((subject: string) => boolean) | undefined {
  if (!settings.watched.some(({ resource }) => resource === checkpoint.resource)) return () => false;
  // A feed that only ever said `absent` does not know whether its resource has namespaces, but its successor does.
  const names = all.findLast(({ resource, names: known }) => resource === checkpoint.resource && known)?.names;
  const scope = scopeOf(settings, names?.namespaced ?? checkpoint.namespace !== undefined);
  const current = scope ? scope.includes(checkpoint.namespace ?? '') : checkpoint.namespace === undefined;
  return current ? undefined : (subject) => scope?.includes(subject.split('.')[3] ?? '') ?? true;
}

async function retireOnce({ bus, settings, log, signal }: Manager<Settings>): Promise<void> {
  const store = new StateStore(bus);
  const feeds = await readCheckpoints(bus, signal);
  for (const { checkpoint, sequence } of feeds) {
    const takenOver = successorOf(
      settings,
      checkpoint,
      feeds.map((feed) => feed.checkpoint),
    );
    // A feed that still has a heartbeat belongs to a replica with other settings, in the middle of a rollout.
    if (checkpoint.service !== 'watcher' || !takenOver || !isSilent(checkpoint, Date.now())) continue;
    const stored = await storedSequences(bus, stateFilter(checkpoint.resource, checkpoint.namespace), signal);
    const leftovers = [...stored].flatMap(([subject, at]) => (takenOver(subject) ? [] : at));
    // Remove the checkpoint last, so that the cleanup is found and resumed after a crash.
    for (const each of [...leftovers, sequence]) if (!signal.aborted) await store.remove(each);
    log.info({ messages: leftovers.length }, `removed the feed of ${feedName(checkpoint)}, which is no longer watched`);
  }
}

/** Clears from the bus what an earlier configuration watched and this one does not. */
export async function retireOldFeeds(manager: Manager<Settings>): Promise<void> {
  const { settings, signal, log } = manager;
  const backoff = { firstMs: settings.staleAfter, maxMs: settings.staleAfter };
  await sleep(settings.staleAfter, signal);
  await supervise(
    { signal, backoff, onFailure: (reason) => log.debug(`could not look for old feeds: ${reason}`) },
    () => every(settings.staleAfter, signal, () => retireOnce(manager)),
  );
}
