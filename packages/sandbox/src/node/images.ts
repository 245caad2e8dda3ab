import { createHash } from 'node:crypto';
import { createReadStream, statSync } from 'node:fs';
import { copyFile, mkdir, mkdtemp, rm, symlink, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { run, Programs } from '@podtender/programs';
import { STEP_TIMEOUT_MS } from '../waiting.ts';
import { inNode, nodesIn } from './namespaces.ts';

/** The registry in the names of the images that a sandbox builds. Nothing is ever pulled from it. */
export const REGISTRY = 'sandbox.local';

export interface Image {
  name: string;
  rootfs: string;
  entrypoint?: string[] | undefined;
  user?: string | undefined;
}

async function place(source: string, target: string): Promise<void> {
  await mkdir(dirname(target), { recursive: true });
  await copyFile(source, target);
}

/** Copies a program of this machine to `target` in a root file system, with the libraries that it loads. */
export async function copyProgram(
  source: string,
  rootfs: string,
  target = join('bin', basename(source)),
): Promise<void> {
  await place(source, join(rootfs, target));
  // ldd fails on a static program, which needs nothing more.
  const listing = await run(['ldd', source], { env: new Programs().environment() }).catch(() => '');
  for (const [, linked, path = ''] of listing.matchAll(/(=> )?(\/.+) \(0x/g)) {
    await place(path, join(rootfs, linked ? join('lib', basename(path)) : path));
  }
}

/** Gives a root file system a shell and the usual commands. */
export async function copyBusyBox(programs: Programs, rootfs: string): Promise<void> {
  const busybox = programs.path('busybox');
  await copyProgram(busybox, rootfs);
  for (const applet of (await run([busybox, '--list'])).split('\n')) {
    if (applet !== '' && applet !== 'busybox') await symlink('busybox', join(rootfs, 'bin', applet));
  }
  await mkdir(join(rootfs, 'tmp'));
}

/** The full name, which is how the kubelet asks for an image. */
function qualified(name: string): string {
  const [first = '', ...rest] = name.split('/');
  const hosted = rest.length > 0 && /[.:]|^localhost$/.test(first);
  const path = hosted ? name : `docker.io/${rest.length > 0 ? '' : 'library/'}${name}`;
  return basename(path).includes(':') ? path : `${path}:latest`;
}

/** Loads a folder as a one-layer image into every node of the sandbox in `dir`. */
export async function importImage(dir: string, { name, rootfs, entrypoint, user }: Image): Promise<void> {
  if (!statSync(rootfs, { throwIfNoEntry: false })?.isDirectory()) throw new Error(`${rootfs} is not a folder`);
  const work = await mkdtemp(join(dir, 'data', 'image-'));
  // containerd locks an upload by its name in the archive, so imports at the same time need different ones.
  const [layer, configFile] = [`${basename(work)}.tar`, `${basename(work)}.json`];
  try {
    await run(['tar', '-C', rootfs, '-cf', join(work, layer), '.']);
    const digest = createHash('sha256');
    await pipeline(createReadStream(join(work, layer)), digest);
    const config = {
      architecture: process.arch === 'x64' ? 'amd64' : process.arch,
      os: 'linux',
      config: { Env: ['PATH=/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin'], Entrypoint: entrypoint, User: user },
      rootfs: { type: 'layers', diff_ids: [`sha256:${digest.digest('hex')}`] },
    };
    const manifest = [{ Config: configFile, RepoTags: [qualified(name)], Layers: [layer] }];
    await writeFile(join(work, configFile), JSON.stringify(config));
    await writeFile(join(work, 'manifest.json'), JSON.stringify(manifest));
    await run(['tar', '-cf', 'image.tar', 'manifest.json', configFile, layer], { cwd: work });
    const command = ['ctr', '--namespace=k8s.io', 'images', 'import', join(work, 'image.tar')] as const;
    const options = { env: new Programs().environment(), timeout: STEP_TIMEOUT_MS };
    const nodes = nodesIn(dir);
    if (nodes.length === 0) throw new Error(`the sandbox in ${dir} has no node to load ${name} into`);
    for (const node of nodes) await run(inNode(dir, command, node), options);
  } finally {
    await rm(work, { recursive: true, force: true });
  }
}

/** Loads an image of the files that `fill` puts into an empty folder. */
export async function buildImage(
  dir: string,
  image: Omit<Image, 'rootfs'>,
  fill: (rootfs: string) => Promise<void>,
): Promise<void> {
  const work = await mkdtemp(join(dir, 'data', 'rootfs-'));
  // Use a subfolder: mkdtemp's mode 0700 would keep other users out of the image's root.
  const rootfs = join(work, 'root');
  try {
    await mkdir(rootfs);
    await fill(rootfs);
    await importImage(dir, { ...image, rootfs });
  } finally {
    await rm(work, { recursive: true, force: true });
  }
}
