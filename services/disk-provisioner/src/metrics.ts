import type { Metrics } from '@podtender/runtime';
import { recordSchema, type DiskRecord } from './record.ts';

/** A standby has no records, and so no series. */
export function registerMetrics(metrics: Metrics, records: () => DiskRecord[]): void {
  metrics.gauge('disks', 'Disks, by the state of their record.', ['state'], () => {
    const all = records();
    if (all.length === 0) return [];
    return recordSchema.shape.state.options.map((state) => [
      { state },
      all.filter((record) => record.state === state).length,
    ]);
  });
  metrics.gauge(
    'disk_renewals_overdue',
    'Volumes whose SAS has been due for renewal for half of the time that it had left.',
    [],
    () => {
      const overdue = records().filter(
        ({ state, sas }) => state === 'made' && sas && Date.now() > (sas.renewAt + sas.expiresAt) / 2,
      );
      return [[{}, overdue.length]];
    },
  );
}
