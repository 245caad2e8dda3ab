import type { DiskServer, Records } from '@podtender/node-disks';
import type { Logger } from '@podtender/runtime';
import type { VolumeEvents } from './events.ts';
import type { Staged } from './records.ts';

export interface NodeContext {
  node: string;
  server: DiskServer;
  records: Records<Staged>;
  events: VolumeEvents;
  log: Logger;
}
