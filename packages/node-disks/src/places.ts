import { hash } from 'node:crypto';
import { join } from 'node:path';
import { DISK_DRIVER } from '@podtender/contracts';

export interface Places {
  csiSocket: string;
  registrationSocket: string;
  attacherDir: string;
  /** The only host directory that the disk-server needs. */
  serverDir: string;
  controlSocket: string;
}

/** The longest kubelet directory for which every socket path fits in the 107 bytes that Linux allows. */
const MAX_KUBELET_DIR = 56;

export const KUBELET_DIR = {
  fallback: '/var/lib/kubelet',
  help: "The kubelet's root folder, at the same path as on the host.",
  expected: `an absolute path of at most ${MAX_KUBELET_DIR} bytes`,
  read: (text: string): string | undefined =>
    text.startsWith('/') && Buffer.byteLength(text) <= MAX_KUBELET_DIR ? text : undefined,
};

/** Where the two node services keep their sockets and records. */
export function placesIn(kubeletDir: string): Places {
  const pluginDir = join(kubeletDir, 'plugins', DISK_DRIVER);
  return {
    csiSocket: join(pluginDir, 'csi.sock'),
    registrationSocket: join(kubeletDir, 'plugins_registry', `${DISK_DRIVER}-reg.sock`),
    attacherDir: join(pluginDir, 'attacher'),
    serverDir: join(pluginDir, 'server'),
    controlSocket: join(pluginDir, 'server', 'control.sock'),
  };
}

/** The blob's name without `.vhd`, made fit for a file, a metric's label and a subject. */
export function diskName(uri: string): string {
  const last = uri.split(/[?#]/)[0]?.split('/').at(-1) ?? '';
  const name = last.replace(/\.vhd$/i, '').replace(/[^A-Za-z0-9]+/g, '-');
  return name.slice(-120).replace(/^-|-$/g, '') || fileKey(uri);
}

export function fileKey(uri: string): string {
  return hash('sha256', uri).slice(0, 32);
}
