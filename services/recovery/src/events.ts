import type { Application, RecoveryReport } from '@podtender/contracts';
import type { ServiceEvent } from '@podtender/runtime';
import { uidOf } from './store/pod-pages.ts';

export const API_VERSION = 'podtender.io/v1';

/** The events for one change to an application's published state. `series` tells this change from others like it. */
export function eventsOf(
  before: Application | undefined,
  after: Application | undefined,
  series: string,
): ServiceEvent[] {
  const application = after ?? before;
  if (!application) return [];
  const { namespace, id, state, pods } = application;
  const tell = (
    what: ServiceEvent['what'],
    message: string,
    severity: ServiceEvent['severity'] = 'Normal',
  ): ServiceEvent => ({
    regarding: { apiVersion: API_VERSION, kind: 'Application', namespace, name: id, uid: uidOf(application) },
    topic: 'application',
    what,
    severity,
    message,
    series,
    data: { application, previousState: before?.state },
  });
  if (!after) return [tell('removed', `The application is forgotten; it was ${state}`)];
  const lost = pods.lost - (before?.pods.lost ?? 0);
  return [
    ...(before ? [] : [tell('created', `A new application is ${state}`)]),
    ...(lost > 0
      ? [
          tell(
            'pods-lost',
            `${lost} of its pods disappeared while podtender was not watching, and their outcome is unknown`,
            'Warning',
          ),
        ]
      : []),
    ...(before && before.state !== state ? [tell('changed', `It was ${before.state}, and is ${state}`)] : []),
  ];
}

export function recovered({ id, gapSeconds, compared, totals }: RecoveryReport): ServiceEvent {
  const { applications, lost, found, finished } = totals;
  const changes = compared
    ? `after ${gapSeconds} s: ${lost} pods lost, ${found} found, ${finished} finished`
    : 'with no earlier state to compare';
  return {
    regarding: { apiVersion: API_VERSION, kind: 'RecoveryReport', name: id, uid: id },
    topic: 'recovery',
    what: 'recovered',
    severity: lost > 0 ? 'Warning' : 'Normal',
    message: `Recovered ${applications} applications ${changes}`,
    series: id,
    data: { gapSeconds, compared, totals },
  };
}
