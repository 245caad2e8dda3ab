import { KUBELET_DIR } from '@podtender/node-disks';
import {
  duration,
  integer,
  parsed,
  defineSettings,
  processSettings,
  setting,
  toggle,
  type Parsed,
} from '@podtender/runtime/settings';

export const settings = defineSettings({
  ...processSettings,
  kubeletDir: setting(parsed(KUBELET_DIR.expected, KUBELET_DIR.read), KUBELET_DIR),
  useHolderPod: toggle(
    "Have the disk-holder's pod hold the devices, so that they outlive this pod as well as this process.",
  ),
  leaseSeconds: integer(60, "How long a blob's lease lasts. It is renewed four times as often.", { min: 15, max: 60 }),
  blobTimeout: duration(
    '30s',
    'How long a request to the Blob service may make no progress before it is sent again. An upload gets this for each 512 KiB.',
  ),
  attachTimeout: duration('30s', 'How long an attach or a detach waits for Azure, or for the device to be closed.'),
  stallTimeout: duration(
    '10m',
    'How long I/O waits for Azure, or for a disk-server, before the volume fails permanently.',
  ),
  parallelRequests: integer(16, 'Requests in flight for one volume.', { max: 128 }),
  bufferMib: integer(16, 'MiB of reads and writes in flight for one volume.', { min: 4, max: 256 }),
});

export type Settings = Parsed<typeof settings>;
