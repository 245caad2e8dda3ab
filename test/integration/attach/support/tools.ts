import { randomBytes } from 'node:crypto';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { NODE_TOOLS } from '@podtender/sandbox';

/** A PATH with every tool, but for those that `scripts` replaces, or removes with null. */
export function pathWith({ workDir }, scripts) {
  const dir = workDir.data(`bin-${randomBytes(3).toString('hex')}`);
  mkdirSync(dir);
  for (const tool of ['sh', ...Object.values(NODE_TOOLS).flat()]) {
    const real = workDir.programs.find(tool);
    if (scripts[tool] === undefined) symlinkSync(real, `${dir}/${tool}`);
    else if (scripts[tool])
      writeFileSync(`${dir}/${tool}`, `#!/bin/sh\nreal=${real}\n${scripts[tool]}\n`, { mode: 0o755 });
  }
  return { PATH: dir };
}

/** Makes resize2fs refuse a mounted file system, as it does without CAP_SYS_RESOURCE. */
export const ONLY_UNMOUNTED = `while read -r device _; do [ "$device" != "$1" ] || { echo 'Permission denied' >&2; exit 1; }; done </proc/mounts`;
