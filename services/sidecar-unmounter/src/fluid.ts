// Fluid's contract: which pods it looks after, which containers are its sidecars, and how they are stopped.
import type { KubeObject } from '@podtender/contracts';
import type { LiveContainer } from './live-pod.ts';

/** Why Fluid's controller would leave this pod alone; undefined when it would not. */
export function whyNotFluid({ labels = {}, annotations = {} }: KubeObject['metadata']): string | undefined {
  const isTrue = (label: string): boolean => labels[label] === 'true';
  if (labels['fluid.io/managed-by'] !== 'fluid' || !isTrue('done.sidecar.fluid.io/inject')) {
    return 'Fluid has not injected a sidecar into it';
  }
  if (isTrue('unprivileged.sidecar.fluid.io/inject')) return 'its sidecar is unprivileged';
  if (isTrue('fuse.sidecar.fluid.io/inject')) return undefined;
  if (!isTrue('serverless.fluid.io/inject')) return 'it lacks the label serverless.fluid.io/inject=true';
  const platform = annotations['serverless.fluid.io/platform'] ?? 'default';
  return platform === 'default' ? undefined : 'it is meant for another serverless platform';
}

export function isFuseSidecar(name: string): boolean {
  return /^fluid-fuse(-\d+)?$/.test(name);
}

export interface StopCommand {
  /** How users are told of it. The arguments may hold secrets, so they are never shown. */
  method: 'its preStop command' | 'umount';
  command: string[];
}

const REMEDY = 'give it a preStop command, or set FLUID_FUSE_MOUNTPOINT to a literal path';
const MOUNT_TYPES = new Set(['jindofs', 'alluxio', 'juicefs']);

function unmountVolume({ volumeMounts = [] }: LiveContainer): StopCommand | { impossible: string } {
  for (const { name, mountPath } of volumeMounts) {
    const type = /^(.+)-fuse-mount(-\d+)?$/.exec(name)?.[1];
    if (type === undefined) continue;
    if (!MOUNT_TYPES.has(type))
      return { impossible: `its mount ${name} is of a type with no known mount point; ${REMEDY}` };
    return { method: 'umount', command: ['umount', `${mountPath.replace(/\/+$/, '')}/${type}-fuse`] };
  }
  return { impossible: `it names no mount point; ${REMEDY}` };
}

export function stopCommandOf(container: LiveContainer): StopCommand | { impossible: string } {
  const preStop = container.lifecycle?.preStop?.exec?.command;
  if (preStop?.length) return { method: 'its preStop command', command: preStop };
  const mountPoint = container.env?.find(({ name }) => name === 'FLUID_FUSE_MOUNTPOINT');
  if (!mountPoint) return unmountVolume(container);
  if (!mountPoint.value) return { impossible: `its FLUID_FUSE_MOUNTPOINT has no literal value; ${REMEDY}` };
  return { method: 'umount', command: ['umount', mountPoint.value] };
}
