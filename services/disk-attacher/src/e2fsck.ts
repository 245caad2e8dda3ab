import { messageOf } from '@podtender/async';
import { Refusal, runTool } from '@podtender/node-disks';

const MIB = 2 ** 20;
/** The exit codes with which e2fsck reports that it repaired everything it found. */
const REPAIRED = [1, 2, 3];
const MAX_MEMORY_BYTES = 4096 * MIB;
const MIN_MEMORY_BYTES = 32 * MIB;
/** How much of the container's memory limit is reserved for the attacher itself. */
const OWN_MEMORY_BYTES = 160 * MIB;

/** On cgroup v2 a container that exceeds its limit is killed whole. With a lower limit of its own, e2fsck fails alone. */
export function memoryForCheck(containerLimit: number | undefined): number {
  return Math.max(MIN_MEMORY_BYTES, Math.min(MAX_MEMORY_BYTES, (containerLimit || Infinity) - OWN_MEMORY_BYTES));
}

export async function checkExt4(device: string, options: string[]): Promise<void> {
  const bytes = memoryForCheck(process.constrainedMemory());
  await runTool('prlimit', [`--data=${bytes}`, 'e2fsck', ...options, device], REPAIRED).catch((error: unknown) => {
    const said = messageOf(error).replace(/^prlimit/, 'e2fsck');
    const why = /memory allocation failed|can't allocate|cannot allocate/i.test(said)
      ? `checking its file system takes more than ${bytes / MIB} MiB; raise or remove the disk-attacher's memory limit`
      : 'its file system needs repair; import its blob as a Block volume and run e2fsck on that';
    throw new Refusal('INTERNAL', `${why}. ${said}`);
  });
}
