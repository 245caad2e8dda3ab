import { createWriteStream } from 'node:fs';
import { readdir, readFile, stat } from 'node:fs/promises';
import { join, posix, sep } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { IMAGE } from '@podtender/manifests';
import { pack } from 'tar-stream';

/** Writes the bundle as an image's layer. Times, owners, modes and order are fixed, so the same files give the same bytes. */
export async function writeLayer(distDir: string, file: string): Promise<void> {
  // Leave out the client library, which no pod runs.
  const names = (await readdir(distDir, { recursive: true })).filter((name) => !name.startsWith('client.'));
  const archive = pack();
  const written = pipeline(archive, createWriteStream(file));
  for (const name of ['', ...names.map((each) => each.replaceAll(sep, '/')).sort()]) {
    const header = { name: posix.join(IMAGE.folder, name).slice(1), mtime: new Date(0), uid: 0, gid: 0 };
    if ((await stat(join(distDir, name))).isDirectory()) archive.entry({ ...header, type: 'directory', mode: 0o755 });
    else archive.entry({ ...header, mode: 0o644 }, await readFile(join(distDir, name)));
  }
  archive.finalize();
  await written;
}
