import { hash } from 'node:crypto';
import { accessSync, constants, existsSync, readdirSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { homedir, machine } from 'node:os';
import { delimiter, join } from 'node:path';
import { messageOf } from '@podtender/async';
import { CATALOG, type Origin, type ProgramName } from './catalog.ts';
import {
  installFromConda,
  installFromDebian,
  installFromNpm,
  installFromRelease,
  installNpmPackages,
  type Installation,
} from './installers.ts';

export interface ProgramsOptions {
  progress?: (message: string) => void;
  signal?: AbortSignal | undefined;
  cacheDir?: string;
}

type PackageSource = 'apt' | 'conda-forge' | 'npm';

const SYSTEM_DIRS = ['/usr/sbin', '/sbin', '/usr/lib/cni', '/usr/libexec/cni', '/opt/cni/bin'];
const PROGRAM_DIRS = ['bin', 'sbin', 'usr/bin', 'usr/sbin', 'usr/lib/cni'];
const LIBRARY_DIRS = [`lib/${machine()}-linux-gnu`, `usr/lib/${machine()}-linux-gnu`];
const PROGRESS_EVERY_MS = 15_000;

export function defaultCacheDir(): string {
  const { PODTENDER_CACHE_DIR, XDG_CACHE_HOME } = process.env;
  return PODTENDER_CACHE_DIR || join(XDG_CACHE_HOME || join(homedir(), '.cache'), 'podtender');
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

function idOf(source: string, packages: string[]): string {
  return hash('sha256', `${source} ${packages.join()}`).slice(0, 12);
}

function originOf(name: ProgramName): Origin {
  return CATALOG[name];
}

/** Finds the programs that podtender runs, and installs those that are missing into the user's cache. */
export class Programs {
  readonly #cacheDir: string;
  readonly #failures: string[] = [];

  constructor(private readonly options: ProgramsOptions = {}) {
    this.#cacheDir = options.cacheDir ?? defaultCacheDir();
  }

  /** The cache comes first, so that a kubectl installed with the servers is the one that is used with them. */
  find(name: string): string | undefined {
    return this.#searchPath()
      .map((dir) => join(dir, name))
      .find(isExecutable);
  }

  path(name: ProgramName): string {
    const found = this.find(name);
    if (found) return found;
    throw new Error(`${name} is not installed`);
  }

  /** The environment in which programs from the cache find each other and their libraries. */
  environment(): Record<string, string> {
    const extensions = this.#inCache(LIBRARY_DIRS.map((dir) => join(dir, 'xtables')));
    return {
      PATH: this.#searchPath().join(delimiter),
      LD_LIBRARY_PATH: this.#inCache(LIBRARY_DIRS).join(delimiter),
      ...(extensions.length > 0 && { XTABLES_LIBDIR: extensions.join(delimiter) }),
    };
  }

  async ensure(names: ProgramName[]): Promise<void> {
    const missing = (): ProgramName[] => names.filter((name) => !this.find(name));
    const packages = (source: 'conda' | 'debian'): string[] => [
      ...new Set(missing().flatMap((name) => originOf(name)[source] ?? [])),
    ];
    const conda = this.#conda();
    const [specs, debs] = [packages('conda'), packages('debian')];
    await Promise.all([
      conda && this.#install('conda-forge', specs, (into) => installFromConda(conda, specs, into)),
      this.find('apt-get') && this.#install('apt', debs, (into) => installFromDebian(debs, into)),
    ]);
    for (const name of missing()) {
      const { release, npm } = originOf(name);
      if (npm) await this.#install('npm', [npm], (into) => installFromNpm(name, npm, into));
      if (release) await this.#install('its makers', [name], (into) => installFromRelease(name, release, into));
    }
    if (missing().length === 0) return;
    const tried = this.#failures.map((failure) => `\n  ${failure}`).join('');
    throw new Error(`cannot find or install ${missing().join(', ')}; put them on PATH, or install micromamba${tried}`);
  }

  /** Installs packages with their dependencies into the cache, but not onto the search path, and gives their root folder. */
  async unpack(packages: string[], source: PackageSource = 'apt'): Promise<string> {
    const root = join(this.#cacheDir, `root-${idOf(source, packages)}`);
    const installers: Record<PackageSource, (into: Installation) => Promise<void>> = {
      apt: (into) => installFromDebian(packages, into),
      'conda-forge': (into) => installFromConda(this.#conda() ?? 'micromamba', packages, into),
      npm: (into) => installNpmPackages(packages, into),
    };
    if (!existsSync(root)) await this.#install(source, packages, installers[source], root);
    if (existsSync(root)) return root;
    throw new Error(`cannot unpack ${packages.join(', ')} from ${source}\n  ${this.#failures.join('\n  ')}`);
  }

  #conda(): string | undefined {
    return ['micromamba', 'mamba', 'conda'].map((tool) => this.find(tool)).find(Boolean);
  }

  #searchPath(): string[] {
    return [
      ...this.#inCache(PROGRAM_DIRS),
      ...(process.env.PATH ?? '').split(delimiter).filter(Boolean),
      ...SYSTEM_DIRS,
    ];
  }

  #inCache(subdirs: string[]): string[] {
    const sets = existsSync(this.#cacheDir)
      ? readdirSync(this.#cacheDir).filter((name) => name.startsWith('set-'))
      : [];
    return sets
      .flatMap((set) => subdirs.map((subdir) => join(this.#cacheDir, set, subdir)))
      .filter((dir) => existsSync(dir));
  }

  /**
   * Installs into a temporary folder and then renames it, so that neither a crash nor a second sandbox sees a partial
   * install.
   */
  async #install(
    source: string,
    packages: string[],
    installer: (into: Installation) => Promise<void>,
    set = join(this.#cacheDir, `set-${idOf(source, packages)}`),
  ): Promise<void> {
    const { progress, signal } = this.options;
    if (packages.length === 0) return;
    progress?.(`installing ${packages.join(', ')} from ${source} into ${this.#cacheDir}`);
    const ticker = setInterval(() => progress?.(`still installing from ${source}`), PROGRESS_EVERY_MS);
    await mkdir(this.#cacheDir, { recursive: true });
    const work = await mkdtemp(join(this.#cacheDir, 'partial-'));
    try {
      await mkdir(join(work, 'scratch'));
      await installer({ target: join(work, 'set'), scratch: join(work, 'scratch'), signal });
      await rename(join(work, 'set'), set);
    } catch (error) {
      signal?.throwIfAborted();
      if (!existsSync(set)) this.#failures.push(`${source}: ${messageOf(error)}`);
    } finally {
      clearInterval(ticker);
      await rm(work, { recursive: true, force: true });
    }
  }
}
