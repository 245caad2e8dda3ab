// Chosen versions of Helm, Kubernetes and podtender. They are kept apart from the default programs, so that they shadow none.
import { existsSync } from 'node:fs';
import { cp, mkdir, mkdtemp, readdir, rename, rm, symlink } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { defaultCacheDir, Programs, run } from '@podtender/programs';

export const HELM_VERSIONS = ['3.14.4', '4.2.0'];
export const KUBERNETES_VERSIONS = ['1.29.4', '1.34.3'];

const CACHE = defaultCacheDir();
const VERSIONS = join(CACHE, 'versions');
const timeout = 900_000;

/** Gives the folder that `fill` has made. It is renamed into place, so no other test sees half of it. */
async function cached(name, fill) {
  const folder = join(VERSIONS, name);
  if (existsSync(folder)) return folder;
  await mkdir(VERSIONS, { recursive: true });
  const scratch = await mkdtemp(join(VERSIONS, 'partial-'));
  try {
    await fill(join(scratch, 'set'), scratch);
    await rename(join(scratch, 'set'), folder);
  } catch (error) {
    if (!existsSync(folder)) throw error;
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
  return folder;
}

async function installVersion(name, version) {
  const prefix = await cached(`${name}-${version}`, async (target) => {
    const conda = ['micromamba', 'mamba', 'conda'].map((tool) => new Programs().find(tool)).find(Boolean);
    if (!conda) throw new Error(`${name} ${version} comes from conda-forge; install micromamba`);
    const flags = ['--yes', '--quiet', '--override-channels', '--channel', 'conda-forge'];
    await run([conda, 'create', ...flags, '--prefix', target, `${name}=${version}`], { timeout });
  });
  return join(prefix, 'bin');
}

/** The path of that version's `helm`. */
export async function helmOfVersion(version) {
  return join(await installVersion('kubernetes-helm', version), 'helm');
}

/** The path of the oldest `helm` that podtender supports. */
export async function oldestHelm() {
  return helmOfVersion(HELM_VERSIONS[0]);
}

/** The folder that has that version's kube-apiserver, kubelet and other servers. */
export async function kubernetesOfVersion(version) {
  return installVersion('kubernetes-server', version);
}

/** A folder for PODTENDER_CACHE_DIR that has the programs in `bin` first, and then the default ones. */
export async function cacheWith(bin) {
  const folder = join(VERSIONS, `with-${basename(dirname(bin))}`);
  await mkdir(folder, { recursive: true });
  const defaults = (await readdir(CACHE)).filter((name) => name.startsWith('set-'));
  const links = [['set-0', dirname(bin)], ...defaults.map((name) => [`set-1-${name}`, join(CACHE, name)])];
  for (const [name, target] of links) {
    await symlink(target, join(folder, name)).catch((error) => {
      if (error.code !== 'EEXIST') throw error;
    });
  }
  return folder;
}

/** The path of `podtender.mjs` as that commit builds it, with its chart beside it. */
export async function podtenderAt(commit) {
  const folder = await cached(`podtender-${commit}`, async (target, scratch) => {
    const build = 'git archive "$0" | tar -xC "$1"; cd "$1"; npm ci --ignore-scripts --prefer-offline; npm run bundle';
    await run(['sh', '-ec', build, commit, scratch], { timeout });
    for (const part of ['dist', 'deploy']) await cp(join(scratch, part), join(target, part), { recursive: true });
  });
  return join(folder, 'dist', 'podtender.mjs');
}
