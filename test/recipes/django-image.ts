import { cp, readdir, realpath } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { Programs } from '@podtender/programs';
import { buildImage, copyBusyBox, copyProgram } from '@podtender/sandbox';
import { writeRelease } from './releases.ts';
import { installPython } from './tools.ts';

/** Large, and of no use to the application. */
const UNUSED = /\/(pip|sqlalchemy|idlelib|ensurepip|contrib|config-3[^/]+|_tkinter[^/]+)$/;

/** Loads a release of the Django application, with Python and a shell, into the node of the sandbox in `dir`. */
export async function loadDjangoImage(dir, name, release) {
  const programs = new Programs();
  const prefix = await installPython(programs);
  const python = await realpath(join(prefix, 'bin', 'python'));
  const library = join('lib', basename(python));
  await buildImage(dir, { name }, async (rootfs) => {
    await copyBusyBox(programs, rootfs);
    await copyProgram(python, rootfs, 'usr/bin/python');
    const target = join(rootfs, 'usr', library);
    await cp(join(prefix, library), target, { recursive: true, filter: (path) => !UNUSED.test(path) });
    // Native modules need their libraries too.
    for (const file of (await readdir(target, { recursive: true })).filter((each) => each.endsWith('.so')))
      await copyProgram(join(prefix, library, file), rootfs, join('usr', library, file));
    writeRelease('Django', release, join(rootfs, 'app'));
  });
}
