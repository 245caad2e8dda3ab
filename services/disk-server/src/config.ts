import { KUBELET_DIR } from '@podtender/node-disks';
import {
  duration,
  integer,
  parsed,
  defineSettings,
  processSettings,
  setting,
  type Parsed,
} from '@podtender/runtime/settings';

export const settings = defineSettings({
  ...processSettings,
  kubeletDir: setting(parsed(KUBELET_DIR.expected, KUBELET_DIR.read), KUBELET_DIR),
  leaseSeconds: integer(60, "How long a blob's lease lasts. It is renewed four times as often.", { min: 15, max: 60 }),
  blobTimeout: duration('30s', 'How long one request to the Blob service may take before it is sent again.'),
  attachTimeout: duration('30s', 'How long an attach or a detach waits for Azure, or for the device to be closed.'),
  stallTimeout: duration('10m', 'How long I/O waits for Azure before the volume fails for good.'),
  parallelRequests: integer(16, 'Requests in flight for one volume.', { max: 128 }),
  bufferMib: integer(16, 'MiB of reads and writes in hand for one volume.', { min: 4, max: 256 }),
});

export type Settings = Parsed<typeof settings>;
