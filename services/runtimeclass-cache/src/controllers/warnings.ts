import { keyOf, type KubeObject, type RuntimeClassWarning } from '@podtender/contracts';
import { again, done, watch, type Manager, type Outcome, type ServiceEvent, type View } from '@podtender/runtime';
import { predates, troubleOf, type Origin, type PodFacts, type Trouble } from '@podtender/runtime-classes';
import type { Settings } from '../config.ts';
import type { Views } from '../views.ts';

interface ActiveWarning {
  warning: RuntimeClassWarning & Trouble;
  /** The same on every replica, so that their Events are merged into one. */
  series: string;
  noticedAt: number;
  confirmed: boolean;
}

const REASONS = {
  unsupported: 'RuntimeHandlerMissing',
  deleted: 'RuntimeClassDeleted',
  replaced: 'RuntimeClassReplaced',
};
const CLEARED = {
  what: 'cleared',
  severity: 'Normal',
  reason: 'RuntimeClassWarningCleared',
  message: 'The warning about its RuntimeClass no longer holds',
} as const;
const EVENTS_AT_ONCE = 16;
/** The only key: a change to one class or node affects many pods, so one reconcile reviews them all. */
const ALL_PODS = 'pods';

function eventOf({ warning, series }: ActiveWarning): ServiceEvent {
  const { namespace, name, uid, what, message, runtimeClass, handler, node } = warning;
  const regarding = { apiVersion: 'v1', kind: 'Pod', namespace, name, uid };
  const data = { runtimeClass, handler, node };
  return { regarding, topic: 'runtime-class', what, severity: 'Warning', reason: REASONS[what], message, series, data };
}

/** Keeps the warnings up to date on every replica, and records an event when each one starts and ends. */
export class Warnings {
  #active = new Map<string, ActiveWarning>();
  #origins = new Map<string, Origin>();

  constructor(
    private readonly manager: Manager<Settings>,
    private readonly views: Views,
  ) {
    const { reviewInterval, repeatInterval } = manager.settings;
    const changesOf = <T>(view: View<KubeObject, T>) =>
      watch<KubeObject, T, string>(view, ({ before, after }, controller) => {
        if (before ?? after) controller.addAfter(ALL_PODS, reviewInterval);
      });
    manager.control({
      name: 'warnings',
      idOf: (key: string) => key,
      sources: [changesOf(views.classes), changesOf(views.nodes), changesOf(views.pods)],
      resync: { keys: () => [ALL_PODS], everyMs: Math.max(reviewInterval, repeatInterval / 10) },
      concurrency: 1,
      timeoutMs: 600_000,
      reconcile: () => this.#reconcile(),
    });
    manager.metrics.gauge('runtime_class_warnings', 'Pods that are warned about now.', [], () => [
      [{}, this.current().length],
    ]);
  }

  current(): RuntimeClassWarning[] {
    return [...this.#active.values()].flatMap(({ warning, confirmed }) => (confirmed ? warning : []));
  }

  async #reconcile(): Promise<Outcome> {
    const { events, settings, signal } = this.manager;
    // Skip for now; a resync follows when the views are fresh again.
    if (this.views.whyStale() !== undefined) return done;
    const earlier = this.#review();
    const tell = async (uid: string): Promise<void> => {
      const [before, now] = [earlier.get(uid), this.#active.get(uid)];
      await events.recordOngoing(uid, now?.confirmed ? [eventOf(now)] : [], settings.repeatInterval);
      if (before?.confirmed && !now) await events.record({ ...eventOf(before), ...CLEARED });
    };
    const uids = [...new Set([...earlier.keys(), ...this.#active.keys()])];
    while (uids.length > 0 && !signal.aborted) await Promise.all(uids.splice(0, EVENTS_AT_ONCE).map(tell));
    return this.current().length < this.#active.size ? again(settings.reviewInterval) : done;
  }

  /** Recomputes the warnings for every pod, and returns the previous ones. */
  #review(): Map<string, ActiveWarning> {
    const { classes, nodes, pods } = this.views;
    const [earlier, origins, asOf] = [this.#active, this.#origins, classes.asOf];
    // If a view lacks the data, neither raise a warning nor clear one.
    const isUnknown = (pod: Pick<RuntimeClassWarning, 'namespace' | 'name' | 'runtimeClass' | 'node'>): boolean =>
      classes.unknown.has(pod.runtimeClass) || nodes.unknown.has(pod.node ?? '') || pods.unknown.has(keyOf(pod));
    this.#active = new Map([...earlier].filter(([, { warning }]) => isUnknown(warning)));
    this.#origins = new Map();
    for (const pod of pods.lastKnown()) {
      const judged = this.#judge(pod, origins.get(pod.uid));
      if (!judged || isUnknown(pod)) continue;
      const before = earlier.get(pod.uid);
      const active = before?.series === judged.series ? before : judged;
      // A new pod can reach the bus before its class, so confirm `deleted` only after a later heartbeat of the classes.
      active.confirmed ||= active.warning.what !== 'deleted' || asOf > active.noticedAt;
      this.#active.set(pod.uid, active);
    }
    return earlier;
  }

  #judge(pod: PodFacts, origin: Origin | undefined): ActiveWarning | undefined {
    const { classes, nodes } = this.views;
    const runtimeClass = classes.peek({ name: pod.runtimeClass });
    const situation = { pod, runtimeClass, origin, node: pod.node ? nodes.peek({ name: pod.node }) : undefined };
    const known =
      runtimeClass && !predates(situation) ? { uid: runtimeClass.metadata.uid, handler: runtimeClass.handler } : origin;
    if (known) this.#origins.set(pod.uid, known);
    const trouble = troubleOf(situation);
    if (!trouble) return undefined;
    const { namespace, name, uid, node } = pod;
    return {
      warning: {
        namespace,
        name,
        uid,
        ...trouble,
        runtimeClass: pod.runtimeClass,
        handler: runtimeClass?.handler,
        node,
      },
      series: `${trouble.what} ${runtimeClass?.metadata.uid ?? ''}`,
      noticedAt: Date.now(),
      confirmed: false,
    };
  }
}
