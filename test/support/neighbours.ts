import { mkdirSync, symlinkSync } from 'node:fs';
import { defaultCacheDir, Programs } from '@podtender/programs';
import { buildImage, copyBusyBox, copyProgram } from '@podtender/sandbox';
import { cluster } from './fixtures.ts';

/** Loads an image of real programs and BusyBox, named for the first. */
export async function imageOf(...names) {
  const programs = new Programs();
  // Debian's promtool brings a Prometheus of its own into the usual cache.
  const own = names[0] === 'prometheus' ? new Programs({ cacheDir: `${defaultCacheDir()}/prometheus` }) : programs;
  for (const name of names) await own.ensure([name]);
  const name = `sandbox.local/${names[0]}:local`;
  await buildImage(cluster.dir, { name }, async (rootfs) => {
    await copyBusyBox(programs, rootfs);
    for (const each of names) await copyProgram(own.path(each), rootfs);
    // Brings the dynamic loader, which Vault needs though ldd calls it static.
    await copyProgram(programs.find('getent'), rootfs);
    mkdirSync(`${rootfs}/etc`);
    symlinkSync('/proc/mounts', `${rootfs}/etc/mtab`);
  });
  return name;
}
