import { cp, mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { VERSION } from '@podtender/contracts';
import { IMAGE } from '@podtender/manifests';
import { Programs } from '@podtender/programs';
import { stringify } from 'yaml';
import { buildImage, copyBusyBox, copyProgram, REGISTRY } from './images.ts';
import { loadNodeImage } from './node-image.ts';

/** Loads the Dockerfile's image, with this machine's Node.js in place of its base, and gives its name. */
export async function loadPodtenderImage(dir: string, distDir: string, tag: string = VERSION): Promise<string> {
  const image = { name: `${REGISTRY}/podtender:${tag}`, entrypoint: IMAGE.entrypoint, user: IMAGE.user };
  await buildImage(dir, image, async (rootfs) => {
    await copyProgram(process.execPath, rootfs, 'bin/node');
    await cp(distDir, join(rootfs, IMAGE.folder), { recursive: true });
  });
  return image.name;
}

/** Like the official Alpine image: nats-server and BusyBox. The entry point is for charts that set no command. */
function loadNatsImage(dir: string): Promise<void> {
  const programs = new Programs();
  return buildImage(dir, { name: `${REGISTRY}/nats:local`, entrypoint: ['nats-server'] }, async (rootfs) => {
    await copyBusyBox(programs, rootfs);
    await copyProgram(programs.path('nats-server'), rootfs, 'bin/nats-server');
  });
}

/** Loads the chart's images into a sandbox's node, and gives a values file that uses them. */
export async function loadChartImages(dir: string, distDir: string, { nodeImage = true } = {}): Promise<string> {
  await Promise.all([loadPodtenderImage(dir, distDir), loadNatsImage(dir), nodeImage && loadNodeImage(dir, distDir)]);
  // A sandbox has no default StorageClass.
  const nats = { image: { registry: REGISTRY, repository: 'nats', tag: 'local' }, persistence: { enabled: false } };
  const file = join(dir, 'examples', 'chart-values.yaml');
  await mkdir(join(dir, 'examples'), { recursive: true });
  await writeFile(file, stringify({ image: { registry: REGISTRY }, nats }));
  return file;
}
