import type { AttachmentEventData } from '@podtender/contracts';
import { diskName } from '@podtender/node-disks';
import type { EventRecorder, ServiceEvent } from '@podtender/runtime';
import type { Staged, Target } from './records.ts';

type Volume = Pick<Staged, 'uri' | 'claim'>;
type News = Pick<ServiceEvent, 'what' | 'reason' | 'message'>;

const WARNINGS: ServiceEvent['what'][] = ['refused', 'stalled', 'failed', 'eviction-waiting'];

/** Records events about volumes, without making the caller wait. */
export class VolumeEvents {
  constructor(
    private readonly recorder: EventRecorder,
    private readonly node: string,
  ) {}

  /** The same `series` is reported once in two minutes. */
  ofDisk(volume: Volume, what: ServiceEvent['what'], message: string, series: string): void {
    const regarding = { apiVersion: 'v1', kind: 'PersistentVolume', name: diskName(volume.uri), uid: '' };
    this.#record(volume, { regarding, what, message, series, data: { uid: undefined } });
  }

  ofTarget(volume: Volume, { pod, path, session }: Target, news: News): void {
    // A mount fails once, but may stall many times.
    const repeats = news.what === 'stalled' || news.what === 'resumed';
    const series = `${session} ${path} ${repeats ? Date.now() : ''}`;
    if (pod) this.#record(volume, { regarding: { apiVersion: 'v1', kind: 'Pod', ...pod }, ...news, series });
    else this.ofDisk(volume, news.what, news.message, series);
  }

  #record({ uri, claim }: Volume, partial: Omit<ServiceEvent, 'topic' | 'severity'>): void {
    const data: AttachmentEventData = { node: this.node, uri, claim, ...partial.data };
    const severity = WARNINGS.includes(partial.what) ? 'Warning' : 'Normal';
    const series = `${this.node} ${uri} ${partial.series}`;
    void this.recorder.record({ ...partial, topic: 'attachment', severity, series, data });
  }
}
