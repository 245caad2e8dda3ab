// Where Fluid's contract says that a FUSE sidecar has its mount.
import type { LiveContainer } from './live-pod.ts';
import type { Impossible } from './stop.ts';

const REMEDY = 'give it a preStop command, or set FLUID_FUSE_MOUNTPOINT to a literal path';
const MOUNT_TYPES = new Set(['jindofs', 'alluxio', 'juicefs']);

function insideVolume({ volumeMounts = [] }: LiveContainer): string | Impossible {
  for (const { name, mountPath } of volumeMounts) {
    const type = /^(.+)-fuse-mount(-\d+)?$/.exec(name)?.[1];
    if (type === undefined) continue;
    if (!MOUNT_TYPES.has(type))
      return { impossible: `its mount ${name} is of a type with no known mount point; ${REMEDY}` };
    return `${mountPath.replace(/\/+$/, '')}/${type}-fuse`;
  }
  return { impossible: `it names no mount point; ${REMEDY}` };
}

export function fluidMountPoint(container: LiveContainer): string | Impossible {
  const mountPoint = container.env?.find(({ name }) => name === 'FLUID_FUSE_MOUNTPOINT');
  if (!mountPoint) return insideVolume(container);
  return mountPoint.value || { impossible: `its FLUID_FUSE_MOUNTPOINT has no literal value; ${REMEDY}` };
}
