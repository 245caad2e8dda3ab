import type { Metrics } from '@podtender/runtime/local';
import type { Attachment } from './attachment.ts';
import type { Volumes } from './volumes.ts';

const STATES = ['well', 'stalled', 'failed'] as const;

function stateOf({ status }: Attachment): (typeof STATES)[number] {
  if (status.failed !== undefined) return 'failed';
  return status.stalled === undefined ? 'well' : 'stalled';
}

export function describeVolumes(metrics: Metrics, volumes: Volumes): void {
  const byOperation = (figure: 'bytes' | 'requests') => (): [Record<'disk' | 'operation', string>, number][] =>
    volumes.all.flatMap(({ name, calls }) =>
      Object.entries(calls.traffic).map(([operation, traffic]): [Record<'disk' | 'operation', string>, number] => [
        { disk: name, operation },
        traffic[figure],
      ]),
    );
  metrics.gauge('attached_disks', 'Disks attached to this node.', ['state'], () =>
    STATES.map((state) => [{ state }, volumes.all.filter((each) => stateOf(each) === state).length]),
  );
  metrics.total('blob_bytes_total', 'Bytes read, written and cleared.', ['disk', 'operation'], byOperation('bytes'));
  metrics.total('blob_requests_total', 'Requests that did so.', ['disk', 'operation'], byOperation('requests'));
  metrics.total('blob_retries_total', 'Requests that failed and were sent again.', ['disk'], () =>
    volumes.all.map(({ name, retries }) => [{ disk: name }, retries]),
  );
}
