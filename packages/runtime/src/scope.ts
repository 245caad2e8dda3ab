import { supervise, Wake, type Backoff, type Guard, type Readiness, type Task, type TaskGroup } from '@podtender/async';
import { startController, type Controller, type ControllerMetrics, type ControllerOptions } from './controller.ts';
import type { Logger } from './log.ts';

export interface ScopeOptions {
  tasks: TaskGroup;
  guard: Guard;
  log: Logger;
  readiness: Readiness;
  controllerMetrics: ControllerMetrics;
}

/** Work that starts and stops together: that of a whole service, or of one term as leader. */
export class Scope {
  /** Aborts when the scope is to end. Work in progress may still be finished, and none is begun. */
  readonly signal: AbortSignal;
  /** Fails when even the work in progress must be dropped: the Lease is lost, or the time to drain is up. */
  readonly guard: Guard;
  readonly log: Logger;
  readonly readiness: Readiness;

  constructor(protected readonly scope: ScopeOptions) {
    this.signal = scope.tasks.signal;
    this.guard = scope.guard;
    this.log = scope.log;
    this.readiness = scope.readiness;
  }

  /** Starts a task, which the scope waits for when it ends. If the task throws, the whole scope is restarted. */
  run(task: Task): void {
    this.scope.tasks.run(task);
  }

  /**
   * Runs `step` now and after each pause. Until it has succeeded, and whenever it fails, the service is not ready and says
   * that it waits for `topic`. Returns a function that cuts the pause short.
   */
  repeat(
    { topic, everyMs, backoff }: { topic: string; everyMs: number; backoff?: Backoff },
    step: (signal: AbortSignal) => unknown,
  ): () => void {
    const wake = new Wake();
    this.readiness.expect(topic, 'starting');
    this.run(async (signal) => {
      await supervise({ signal, backoff, onFailure: (reason) => this.readiness.waiting(topic, reason) }, async () => {
        await step(signal);
        this.readiness.settled(topic);
        await wake.wait(everyMs, signal);
      });
      this.readiness.settled(topic);
    });
    return () => wake.call();
  }

  /** Starts a controller: a work queue, what feeds it, and its workers. */
  control<Key>(options: ControllerOptions<Key>): Controller<Key> {
    return startController(this, this.scope.controllerMetrics, options);
  }
}
