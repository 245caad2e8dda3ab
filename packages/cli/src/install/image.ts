// Puts the installed bundle on a Node.js base image, for each platform. The bundle is the same on all of them.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { VERSION } from '@podtender/contracts';
import { listed } from '@podtender/diagnosis';
import { IMAGE } from '@podtender/manifests';
import * as z from 'zod';
import { EXIT, Failure } from '../exit.ts';
import { DIST_DIR } from '../services.ts';
import { writeLayer } from './layer.ts';
import { parseReference, Registries, type RegistryOptions } from './registry.ts';

export interface PushOptions extends RegistryOptions {
  base?: string | undefined;
  platform?: string[] | undefined;
}

const platformSchema = z.object({ os: z.string(), architecture: z.string(), variant: z.string().optional() });
const indexSchema = z.object({
  manifests: z.array(z.object({ digest: z.string(), platform: platformSchema.optional() })).optional(),
});

export function platformsIn(given = ['amd64', 'arm64']): string[] {
  const names = given
    .flatMap((each) => each.toLowerCase().split(','))
    .map((name) => name.trim().replace(/^(?!.*\/)/, 'linux/'));
  const wrong = names.find((name) => !/^linux\/\w+(\/v\d+)?$/.test(name));
  if (wrong) throw new Failure(`--platform: "${wrong}" is not a platform such as linux/arm64`, EXIT.usage);
  return [...new Set(names)].sort();
}

interface PlatformImage {
  platform: string;
  /** The image by digest, so that a tag which moves meanwhile changes nothing. */
  name: string;
}

/** The Linux images of an index, or the one image that the name stands for. */
export async function imagesOf(image: string, registries: Registries): Promise<PlatformImage[]> {
  const { repository } = parseReference(image);
  const digest = await registries.run(image, ['digest', image]);
  const read = async (part: string): Promise<unknown> =>
    JSON.parse(await registries.run(image, [part, `${repository}@${digest}`]));
  const { manifests = [{ digest, platform: platformSchema.parse(await read('config')) }] } = indexSchema.parse(
    await read('manifest'),
  );
  return manifests.flatMap(({ digest, platform: { os, architecture, variant } = {} }) =>
    os === 'linux'
      ? { name: `${repository}@${digest}`, platform: [os, architecture, variant].filter(Boolean).join('/') }
      : [],
  );
}

/** linux/arm64/v8 runs on linux/arm64. */
export function runsOn(image: PlatformImage, platform: string): boolean {
  return `${image.platform}/`.startsWith(`${platform}/`);
}

async function basesFor(platforms: string[], base: string, registries: Registries): Promise<Map<string, string>> {
  const offered = await imagesOf(base, registries);
  return new Map(
    platforms.map((platform) => {
      const found = offered.find((image) => runsOn(image, platform));
      if (found) return [platform, found.name];
      const has = listed(offered.map((image) => image.platform)) || 'none for Linux';
      throw new Error(
        `the base ${base} has no image for ${platform}; it has ${has}. Choose among those with --platform, or name another --base`,
      );
    }),
  );
}

/** Gives the digest of the index. The tag is written last, so it never names half an image. */
export async function pushImage(name: string, options: PushOptions): Promise<{ repository: string; digest: string }> {
  const { repository, tag = VERSION, digest } = parseReference(name);
  if (digest) throw new Failure(`${name} has a digest, which the push decides; name a tag, or none`, EXIT.usage);
  const [platforms, registries, { progress }] = [
    platformsIn(options.platform),
    await Registries.open(options),
    options,
  ];
  const bases = await basesFor(platforms, options.base ?? IMAGE.base, registries);
  const dir = await mkdtemp(join(tmpdir(), 'podtender-image-'));
  try {
    await writeLayer(DIST_DIR, join(dir, 'layer.tar'));
    const changes = [
      `--append=${join(dir, 'layer.tar')}`,
      `--entrypoint=${IMAGE.entrypoint.join()}`,
      `--user=${IMAGE.user}`,
      `--label=org.opencontainers.image.version=${VERSION}`,
    ];
    const images = [];
    for (const [platform, base] of bases) {
      progress(`${platform}: pushing to ${repository}, on ${base}`);
      let blobs = 0;
      const onLayer = (how: string): void =>
        progress(`${platform}: blob ${++blobs} ${how === 'pushed' ? 'uploaded' : 'is there already'}`);
      images.push(await registries.push(repository, ['mutate', base, ...changes, `--repo=${repository}`], onLayer));
    }
    const index = await registries.push(repository, [
      'index',
      'append',
      ...images.map((each) => `--manifest=${each}`),
      `--tag=${repository}:${tag}`,
    ]);
    progress(`tagged ${repository}:${tag}`);
    return { repository, digest: z.string().parse(parseReference(index).digest) };
  } finally {
    await rm(dir, { recursive: true, force: true });
  }
}
