import { keyOf } from '@podtender/contracts';
import { postProgressOf, progressOf, type Condition, type Migrator } from '@podtender/migrations';
import type { Manager } from '@podtender/runtime';

/** `known` is empty on a replica that does not lead. */
export function exposeMigrators({ metrics }: Manager, known: () => Migrator[]): void {
  const whileUnmet = (name: string, help: string, conditionOf: (migrator: Migrator) => Condition | undefined): void =>
    metrics.gauge(name, help, ['migrator', 'reason'], () =>
      known().flatMap((migrator) => {
        const { status = 'True', reason = '', lastTransitionTime = '' } = conditionOf(migrator) ?? {};
        const seconds = Math.max(0, Date.now() - Date.parse(lastTransitionTime)) / 1000;
        return status === 'True' ? [] : [[{ migrator: keyOf(migrator.metadata), reason }, seconds]];
      }),
    );
  whileUnmet('migrator_unready_seconds', 'For how long a Migrator has not been ready.', progressOf);
  whileUnmet('migrator_post_pending_seconds', "For how long a Migrator's post step has not been done.", postProgressOf);
  metrics.gauge('migrator_fenced_releases', 'Releases whose pods a post step keeps from starting.', ['migrator'], () =>
    known().flatMap(({ metadata, status }) => {
      const fenced = status.history?.filter(({ fencedBy }) => fencedBy).length;
      return fenced ? [[{ migrator: keyOf(metadata) }, fenced]] : [];
    }),
  );
}
