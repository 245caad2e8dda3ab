// Which volume has no space left.
import { listed, type Found } from '../finding.ts';
import { containerOf, type Pod } from '../objects.ts';

const NO_SPACE = /no space left on device|ENOSPC|disk quota exceeded|disk (is )?full/i;

function remedyFor({ spec }: Pod, name: string): string {
  const { persistentVolumeClaim, emptyDir } = spec.volumes.find((each) => each.name === name) ?? {};
  if (persistentVolumeClaim)
    return `Free space on it, or ask for more in the claim ${persistentVolumeClaim.claimName}.`;
  return emptyDir ? 'Raise its sizeLimit, or write less to it.' : 'Free space on it, or give it more.';
}

/** Undefined unless the kubelet evicted the pod for what it had written. */
export function evictedForSpace(pod: Pod): Found | undefined {
  const { reason, message = '' } = pod.status;
  const [, volume] = /EmptyDir volume "([^"]+)"/.exec(message) ?? [];
  if (reason !== 'Evicted' || !(volume ?? /ephemeral.*exceed|exceeded its local ephemeral/.test(message)))
    return undefined;
  const what = volume ? `Volume ${volume} is full` : "The pod's ephemeral storage is full";
  const next = [volume ? remedyFor(pod, volume) : 'Raise its limit for ephemeral-storage, or write less.'];
  return { cause: 'volume-full', why: `${what}, so the pod was evicted: ${message.trim()}`, next };
}

/** Undefined unless the container's last lines say that it has no space. */
export function fullByLog(pod: Pod, container: string, lines: string[]): Found | undefined {
  const line = lines.findLast((each) => NO_SPACE.test(each));
  // The kernel gives the same error when a user has too many inotify watches.
  if (!line || /watch/i.test(line)) return undefined;
  const writable = (containerOf(pod, container)?.volumeMounts ?? []).filter(({ name }) => {
    const { secret, configMap, projected } = pod.spec.volumes.find((each) => each.name === name) ?? {};
    return !(secret ?? configMap ?? projected);
  });
  const paths = [...line.matchAll(/(?<![\w.])\/[^\s'":]+/g)].map(([path]) => `${path}/`);
  const [named] = writable
    .filter(({ mountPath }) => paths.some((path) => path.startsWith(mountPath.replace(/\/?$/, '/'))))
    .sort((a, b) => b.mountPath.length - a.mountPath.length);
  const mounts = named ? [named] : paths.length > 0 ? [] : writable;
  const [only] = mounts;
  if (!only) {
    const next = ["Free space on the node's disk, or give the container a volume to write to."];
    return {
      cause: 'volume-full',
      why: `The file system of container ${container} is full, according to its log.`,
      next,
    };
  }
  const names = mounts.map(({ name, mountPath }) => `${name} (at ${mountPath})`);
  const why = `${mounts.length > 1 ? 'One of the volumes' : 'Volume'} ${listed(names)} is full, according to the log of container ${container}.`;
  return { cause: 'volume-full', why, next: [...new Set(mounts.map(({ name }) => remedyFor(pod, name)))] };
}
