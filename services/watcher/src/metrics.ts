import type { Metrics } from '@podtender/runtime';

/** Plain numbers, read at each scrape, since a labelled counter is slow on a path that every object takes. */
export interface FeedCounters {
  published: { state: number; tombstone: number };
  refused: number;
  lists: number;
  repairs: number;
  full: number;
  /** Absent while this replica does not lead the feed. */
  now?: { synced: boolean; objects: number } | undefined;
}

export class FeedMetrics {
  readonly #feeds = new Map<string, { labels: { resource: string; feed_namespace: string }; counters: FeedCounters }>();

  constructor(metrics: Metrics) {
    // Not `namespace`: Prometheus uses that label for the namespace of the pod that it scrapes.
    const labels = ['resource', 'feed_namespace'] as const;
    const each =
      (read: (counters: FeedCounters) => number | undefined) =>
      (): [Record<(typeof labels)[number], string>, number][] =>
        [...this.#feeds.values()].flatMap((feed) => {
          const value = read(feed.counters);
          return value === undefined ? [] : [[feed.labels, value]];
        });
    const total = (name: string, help: string, read: (counters: FeedCounters) => number): void =>
      metrics.total(name, help, [...labels], each(read));
    total('feed_states_total', 'State messages published.', (feed) => feed.published.state);
    total('feed_tombstones_total', 'Tombstones published.', (feed) => feed.published.tombstone);
    total('feed_refused_total', 'Objects that were too large for the bus, or unreadable.', (feed) => feed.refused);
    total('feed_lists_total', 'Complete lists.', (feed) => feed.lists);
    total('feed_repairs_total', 'Times the stream was found damaged.', (feed) => feed.repairs);
    total('feed_stream_full_total', 'Times that NATS refused a write for lack of room.', (feed) => feed.full);
    metrics.gauge(
      'feed_synced',
      'Whether the feed is synced.',
      [...labels],
      each((feed) => feed.now && Number(feed.now.synced)),
    );
    metrics.gauge(
      'feed_objects',
      'Live objects in the feed.',
      [...labels],
      each((feed) => feed.now?.objects),
    );
  }

  of(resource: string, namespace = ''): FeedCounters {
    const key = `${resource} ${namespace}`;
    const feed = this.#feeds.get(key) ?? {
      labels: { resource, feed_namespace: namespace },
      counters: { published: { state: 0, tombstone: 0 }, refused: 0, lists: 0, repairs: 0, full: 0 },
    };
    this.#feeds.set(key, feed);
    return feed.counters;
  }
}
