// The part of the manager that needs neither Kubernetes nor NATS. The disk-server uses no more than this.
import { messageOf, scoped, taskGroup, type Task, type TaskGroup } from '@podtender/async';
import type { OwnStatus, ServiceAccess } from '@podtender/contracts';
import { ControllerMetrics } from './controller.ts';
import { SETTING_UP, type Service, type ServiceRun } from './host.ts';
import type { Metrics } from './metrics.ts';
import { Scope, type ScopeOptions } from './scope.ts';
import type { ProcessSettings, SettingsSchema } from './settings.ts';

export type { Logger } from './log.ts';
export type { Metrics };

export interface ServiceDefinition<S, M> {
  /** Also the name of the service's folder, its ServiceAccount and its NATS user. */
  name: string;
  settings: SettingsSchema<S>;
  access: ServiceAccess;
  /** Declares what the service does. It runs again, with a new manager, if the service fails. */
  setUp(manager: M): void | Promise<void>;
}

export interface LocalManagerOptions<S> extends ScopeOptions {
  run: ServiceRun;
  settings: S;
  stopHooks: Task[];
  /** Tasks, such as views, that keep running until the service's own tasks and stop hooks have ended. */
  background: TaskGroup;
}

export class LocalManager<S> extends Scope {
  readonly name: string;
  /** This replica's id, which is unique across restarts. */
  readonly replica: string;
  readonly settings: S;
  readonly metrics: Metrics;
  readonly ownStatus: () => OwnStatus;

  constructor(private readonly local: LocalManagerOptions<S>) {
    super(local);
    ({ name: this.name, replica: this.replica, metrics: this.metrics, status: this.ownStatus } = local.run);
    this.settings = local.settings;
  }

  /** Adds a hook to run after the service's tasks end, last added first. Its signal aborts when the drain times out. */
  onStop(hook: Task): void {
    this.local.stopHooks.unshift(hook);
  }
}

/**
 * One run of a service, until it is stopped or fails. Its own tasks end first, then its stop hooks run, and last the
 * background tasks end, so that what is draining still has its views.
 */
export function runService<S>(
  run: ServiceRun,
  settings: S,
  setUp: (options: LocalManagerOptions<S>) => unknown,
): Promise<void> {
  const { log, readiness } = run;
  const stopHooks: Task[] = [];
  const controllerMetrics = new ControllerMetrics(run.metrics);
  const work = async (background: TaskGroup, end: () => void): Promise<void> => {
    const guard = { signal: background.signal, assertActive: () => background.signal.throwIfAborted() };
    try {
      await taskGroup(run.stop, async (tasks) => {
        // After a failure nothing is drained, so that the restart need not wait.
        tasks.signal.addEventListener('abort', () => run.stop.aborted || end());
        // If a background task fails, fail the service too.
        background.signal.addEventListener('abort', () => tasks.run(async () => guard.assertActive()));
        await setUp({ run, settings, tasks, background, guard, log, readiness, controllerMetrics, stopHooks });
        readiness.settled(SETTING_UP);
      });
    } finally {
      for (const hook of stopHooks)
        await hook(guard.signal).catch((error: unknown) => log.warn(`could not stop cleanly: ${messageOf(error)}`));
      end();
    }
  };
  return scoped(run.cancel, async (running) => {
    let working = Promise.resolve();
    const background = taskGroup(running.signal, (tasks) => void (working = work(tasks, () => running.abort())));
    await Promise.allSettled([background, working]);
    await working;
  });
}

/** For a service that talks to neither Kubernetes nor NATS. It never shares its process. */
export function defineLocalService<S extends ProcessSettings>(
  definition: ServiceDefinition<S, LocalManager<S>>,
): Service {
  return {
    ...definition,
    connects: false,
    configure(argv, env) {
      const settings = definition.settings.read(argv, env, definition.name);
      return {
        settings,
        run: (run) => runService(run, settings, (options) => definition.setUp(new LocalManager(options))),
      };
    },
  };
}
