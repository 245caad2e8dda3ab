import { sleep } from '@podtender/async';
import type { RuntimeClassWarning } from '@podtender/contracts';
import { Reporter, type Report, type ServiceContext } from '@podtender/service';
import type { Settings } from './config.ts';
import type { PodFacts } from './facts.ts';
import { predates, troubleOf, type Origin, type Trouble } from './judge.ts';
import type { Views } from './views.ts';

interface Standing {
  warning: RuntimeClassWarning;
  what: Trouble['what'];
  /** The same on every replica, which is what makes their Events one. */
  series: string;
  noticedAt: number;
  toldAt?: number;
}

const REASONS = {
  unsupported: 'RuntimeHandlerMissing',
  deleted: 'RuntimeClassDeleted',
  replaced: 'RuntimeClassReplaced',
};
const REPORTS_AT_ONCE = 16;

function reportOf(
  { warning, series }: Standing,
  more: Pick<Report, 'what' | 'severity' | 'reason'> & Partial<Report>,
): Report {
  const { namespace, name, uid, message, runtimeClass, handler, node } = warning;
  const regarding = { apiVersion: 'v1', kind: 'Pod', namespace, name, uid };
  return { regarding, topic: 'runtime-class', message, series, data: { runtimeClass, handler, node }, ...more };
}

/** Keeps the warnings in step with the present state, and tells of each one's start and end. */
export class Warnings {
  #standing = new Map<string, Standing>();
  #origins = new Map<string, Origin>();
  readonly #reporter: Reporter;

  constructor(
    private readonly context: ServiceContext<Settings>,
    private readonly views: Views,
  ) {
    this.#reporter = new Reporter(context, ['runtime-class']);
    context.metrics.gauge('runtime_class_warnings', 'Pods that are warned about now.', [], () => [
      [{}, this.current().length],
    ]);
  }

  current(): RuntimeClassWarning[] {
    return [...this.#standing.values()].flatMap(({ warning, toldAt }) => (toldAt === undefined ? [] : warning));
  }

  async run(): Promise<void> {
    const { settings, signal } = this.context;
    while (!signal.aborted) {
      await this.views.changed.wait(settings.repeatInterval, signal);
      const reports = this.views.whyStale() === undefined ? this.#review() : [];
      while (reports.length > 0 && !signal.aborted) {
        await Promise.all(reports.splice(0, REPORTS_AT_ONCE).map((report) => this.#reporter.report(report)));
      }
      await sleep(settings.reviewInterval, signal);
    }
  }

  #review(): Report[] {
    const [earlier, origins] = [this.#standing, this.#origins];
    [this.#standing, this.#origins] = [new Map<string, Standing>(), new Map<string, Origin>()];
    for (const pod of this.views.pods.lastKnown()) {
      const standing = this.#judge(pod, origins.get(pod.uid));
      const before = earlier.get(pod.uid);
      if (standing) this.#standing.set(pod.uid, before?.series === standing.series ? before : standing);
    }
    const ended = [...earlier].flatMap(([uid, standing]) =>
      standing.toldAt === undefined || this.#standing.has(uid) ? [] : standing,
    );
    const message = 'The warning about its RuntimeClass no longer holds';
    return [
      ...ended.map((standing) =>
        reportOf(standing, { what: 'cleared', severity: 'Normal', reason: 'RuntimeClassWarningCleared', message }),
      ),
      ...[...this.#standing.values()].flatMap((standing) => this.#due(standing) ?? []),
    ];
  }

  #judge(pod: PodFacts, origin: Origin | undefined): Standing | undefined {
    const { classes, nodes } = this.views;
    const runtimeClass = classes.peek({ name: pod.runtimeClass });
    const situation = { pod, runtimeClass, origin, node: pod.node ? nodes.peek({ name: pod.node }) : undefined };
    const known =
      runtimeClass && !predates(situation) ? { uid: runtimeClass.metadata.uid, handler: runtimeClass.handler } : origin;
    if (known) this.#origins.set(pod.uid, known);
    const trouble = troubleOf(situation);
    if (!trouble) return undefined;
    const { namespace, name, uid, node } = pod;
    const warning = {
      namespace,
      name,
      uid,
      ...trouble,
      runtimeClass: pod.runtimeClass,
      handler: runtimeClass?.handler,
      node,
    };
    return {
      warning,
      what: trouble.what,
      series: `${trouble.what} ${runtimeClass?.metadata.uid ?? ''}`,
      noticedAt: Date.now(),
    };
  }

  #due(standing: Standing): Report | undefined {
    const { repeatInterval } = this.context.settings;
    const { what, toldAt, series } = standing;
    const now = Date.now();
    // A new pod can reach the bus before its new class. An absence counts once the classes have a later heartbeat.
    if (
      toldAt === undefined
        ? what === 'deleted' && this.views.classes.asOf <= standing.noticedAt
        : now - toldAt < repeatInterval
    )
      return undefined;
    standing.toldAt = now;
    const round = toldAt === undefined ? '' : ` ${Math.floor(now / repeatInterval)}`;
    return reportOf(standing, { what, severity: 'Warning', reason: REASONS[what], series: series + round });
  }
}
