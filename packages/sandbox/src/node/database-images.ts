import { existsSync } from 'node:fs';
import { cp, mkdir, realpath, symlink, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { DATABASE_IMAGES } from '@podtender/manifests';
import { run, type Programs } from '@podtender/programs';
import { buildImage, copyBusyBox, copyProgram } from './images.ts';

/** PostgreSQL finds its files relative to its binaries, so everything keeps its host path in the image. */
async function copyPostgres(bin: string, rootfs: string): Promise<void> {
  const folders = await run([join(bin, 'pg_config'), '--sharedir', '--pkglibdir']);
  const [share = '', modules = ''] = folders.trim().split('\n');
  // conda-forge's pg_config reports the folder that it was installed into, which has been renamed since.
  const source = (folder: string): string => (existsSync(folder) ? folder : join(bin, '..', basename(folder)));
  for (const name of ['postgres', 'initdb', 'psql', 'pgbench', 'pg_amcheck']) {
    await copyProgram(join(bin, name), rootfs, join(bin, name));
    await symlink(join(bin, name), join(rootfs, 'bin', name));
  }
  for (const name of ['plpgsql.so', 'dict_snowball.so', 'amcheck.so'])
    await copyProgram(join(source(modules), name), rootfs, join(modules, name));
  // conda-forge's folder is shared with other packages.
  await cp(source(share), join(rootfs, share), {
    recursive: true,
    filter: (path) => !/\/(doc|info|locale|man|terminfo)$/.test(path),
  });
  await mkdir(join(rootfs, 'etc'), { recursive: true });
  await writeFile(join(rootfs, 'etc', 'passwd'), 'root:x:0:0::/:/bin/sh\npostgres:x:999:999::/:/bin/sh\n');
}

/** Loads stand-ins for the official PostgreSQL and dbmate images, built from the real programs. */
export async function loadDatabaseImages(dir: string, programs: Programs): Promise<void> {
  await programs.ensure(['initdb', 'dbmate']);
  const bin = dirname(await realpath(programs.path('initdb')));
  await buildImage(dir, { name: DATABASE_IMAGES.postgres }, async (rootfs) => {
    await copyBusyBox(programs, rootfs);
    await copyPostgres(bin, rootfs);
  });
  await buildImage(dir, { name: DATABASE_IMAGES.dbmate }, async (rootfs) => {
    await copyBusyBox(programs, rootfs);
    await copyProgram(programs.path('dbmate'), rootfs);
    await copyProgram(join(bin, 'psql'), rootfs);
  });
}
