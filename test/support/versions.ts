// Chosen versions of Helm and Kubernetes. They are kept apart from the default programs, so that they shadow none.
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { defaultCacheDir, Programs, run } from '@podtender/programs';

export const HELM_VERSIONS = ['3.14.4', '4.2.0'];
export const KUBERNETES_VERSIONS = ['1.29.4', '1.34.3'];

/** Gives the folder of the package's programs. It is renamed into place, so no other test sees half of it. */
async function installVersion(name, version) {
  const versions = join(defaultCacheDir(), 'versions');
  const prefix = join(versions, `${name}-${version}`);
  if (existsSync(prefix)) return join(prefix, 'bin');
  const conda = ['micromamba', 'mamba', 'conda'].map((tool) => new Programs().find(tool)).find(Boolean);
  if (!conda) throw new Error(`${name} ${version} comes from conda-forge; install micromamba`);
  await mkdir(versions, { recursive: true });
  const work = await mkdtemp(join(versions, 'partial-'));
  try {
    const flags = ['--yes', '--quiet', '--override-channels', '--channel', 'conda-forge'];
    await run([conda, 'create', ...flags, '--prefix', join(work, 'set'), `${name}=${version}`], { timeout: 900_000 });
    await rename(join(work, 'set'), prefix);
  } catch (error) {
    if (!existsSync(prefix)) throw error;
  } finally {
    await rm(work, { recursive: true, force: true });
  }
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
