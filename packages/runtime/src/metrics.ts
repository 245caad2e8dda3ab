import { Counter, Gauge, Histogram, Registry } from 'prom-client';

const PREFIX = 'podtender_';

/** Gives each series' labels and value. */
type Reading<L extends string> = () => [Record<L, string>, number][];

function fill<L extends string>(metric: Counter<L> | Gauge<L>, read: Reading<L>): void {
  metric.reset();
  for (const [labels, value] of read()) metric.inc(labels, value);
}

/** One service's metrics. */
export class Metrics {
  readonly registry = new Registry();

  counter<L extends string>(name: string, help: string, labelNames: L[] = []): Counter<L> {
    return new Counter(this.#described(name, help, labelNames));
  }

  histogram<L extends string>(name: string, help: string, labelNames: L[], buckets: number[]): Histogram<L> {
    return new Histogram({ ...this.#described(name, help, labelNames), buckets });
  }

  /** A counter whose value the caller keeps. `read` is called at each scrape. */
  total<L extends string>(name: string, help: string, labelNames: L[], read: Reading<L>): void {
    const counter: Counter<L> = new Counter({
      ...this.#described(name, help, labelNames),
      collect: () => fill(counter, read),
    });
  }

  /** A gauge that is read at each scrape. */
  gauge<L extends string>(name: string, help: string, labelNames: L[], read: Reading<L>): void {
    const gauge: Gauge<L> = new Gauge({ ...this.#described(name, help, labelNames), collect: () => fill(gauge, read) });
  }

  #described<L>(
    name: string,
    help: string,
    labelNames: L[],
  ): { name: string; help: string; labelNames: L[]; registers: Registry[] } {
    return { name: PREFIX + name, help, labelNames, registers: [this.registry] };
  }
}
