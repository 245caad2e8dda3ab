import { cp, mkdir, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { DATABASE_IMAGES } from '@podtender/manifests';
import { run } from '../processes.ts';
import type { Programs } from '../programs/programs.ts';
import { buildImage, copyBusyBox, copyProgram } from './images.ts';

/** PostgreSQL finds its files from where its programs are, so all keep their paths. */
async function copyPostgres(programs: Programs, rootfs: string): Promise<void> {
  const folders = await run([
    join(programs.path('initdb'), '..', 'pg_config'),
    '--bindir',
    '--sharedir',
    '--pkglibdir',
  ]);
  const [bin = '', share = '', modules = ''] = folders.trim().split('\n');
  for (const name of ['postgres', 'initdb', 'psql']) {
    await copyProgram(join(bin, name), rootfs, join(bin, name));
    await symlink(join(bin, name), join(rootfs, 'bin', name));
  }
  for (const name of ['plpgsql.so', 'dict_snowball.so'])
    await copyProgram(join(modules, name), rootfs, join(modules, name));
  // conda-forge's folder is shared with other packages.
  await cp(share, join(rootfs, share), {
    recursive: true,
    filter: (path) => !/\/(doc|info|locale|man|terminfo)$/.test(path),
  });
  await mkdir(join(rootfs, 'etc'), { recursive: true });
  await writeFile(join(rootfs, 'etc', 'passwd'), 'root:x:0:0::/:/bin/sh\npostgres:x:999:999::/:/bin/sh\n');
}

/** Loads stand-ins for the makers' images of PostgreSQL and dbmate, made from the real programs. */
export async function loadDatabaseImages(dir: string, programs: Programs): Promise<void> {
  await programs.ensure(['initdb', 'dbmate']);
  await buildImage(dir, { name: DATABASE_IMAGES.postgres }, async (rootfs) => {
    await copyBusyBox(programs, rootfs);
    await copyPostgres(programs, rootfs);
  });
  await buildImage(dir, { name: DATABASE_IMAGES.dbmate }, async (rootfs) => {
    await copyBusyBox(programs, rootfs);
    await copyProgram(programs.path('dbmate'), rootfs);
    await copyProgram(join(programs.path('initdb'), '..', 'psql'), rootfs);
  });
}
