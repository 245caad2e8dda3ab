import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { chmod, mkdir, readdir, rename } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { withDeadline } from '@podtender/async';
import { fetchWithProxy, type FetchResponse } from '@podtender/async/fetch';
import { run } from './run.ts';
import type { Release } from './catalog.ts';

export interface Installation {
  /** The folder to create. It becomes part of the cache if the installer succeeds. */
  target: string;
  /** A folder that is thrown away. */
  scratch: string;
  signal: AbortSignal | undefined;
}

const timeout = 15 * 60_000;

export async function installFromConda(tool: string, specs: string[], { target, signal }: Installation): Promise<void> {
  const channel = ['--override-channels', '--channel', 'conda-forge'];
  await run([tool, 'create', '--yes', '--quiet', '--prefix', target, ...channel, ...specs], { timeout, signal });
}

/** Unpacks packages and the libraries they lack. Nothing is installed on the system, so it needs no root. */
export async function installFromDebian(packages: string[], { target, scratch, signal }: Installation): Promise<void> {
  await mkdir(join(scratch, 'lists', 'partial'), { recursive: true });
  await mkdir(join(scratch, 'archives', 'partial'), { recursive: true });
  const settings = [`Dir::State::Lists=${join(scratch, 'lists')}`, `Dir::Cache=${scratch}`, 'Debug::NoLocking=1'];
  const options = { cwd: scratch, timeout, signal, env: { ...process.env, LC_ALL: 'C' } };
  const apt = (...args: string[]): Promise<string> =>
    run(['apt-get', ...settings.flatMap((each) => ['-o', each]), ...args], options);
  await apt('update');
  const planned = await apt('install', '--simulate', '--no-install-recommends', ...packages);
  await apt(
    'download',
    ...new Set([...packages, ...[...planned.matchAll(/^Inst (\S+)/gm)].flatMap(([, name]) => name ?? [])]),
  );
  for (const file of await readdir(scratch)) {
    if (file.endsWith('.deb')) await run(['dpkg-deb', '--extract', file, target], options);
  }
}

async function download(url: string, signal: AbortSignal): Promise<FetchResponse> {
  const response = await fetchWithProxy(url, { signal });
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  return response;
}

async function downloadChecked({ url, checksums }: Release, file: string, signal: AbortSignal): Promise<void> {
  const lines = (await (await download(checksums, signal)).text()).trim().split('\n');
  const published = lines.length === 1 ? lines[0] : lines.find((line) => line.trim().endsWith(basename(url)));
  const sha256 = createHash('sha256');
  const body = Readable.from((await download(url, signal)).body ?? []).on('data', (chunk: Uint8Array) =>
    sha256.update(chunk),
  );
  await pipeline(body, createWriteStream(file));
  if (!published?.startsWith(sha256.digest('hex'))) throw new Error(`${url} does not match its published checksum`);
}

/** Takes the program out of the one download that is in the scratch folder. */
async function unpack(program: string, file: string, { target, scratch }: Installation): Promise<void> {
  if (/\.(tar\.gz|tgz|zip)$/.test(file)) await run(['tar', '-xf', file], { cwd: scratch });
  const found = (await readdir(scratch, { recursive: true })).find((path) => basename(path) === program);
  if (!found) throw new Error(`${basename(file)} does not hold ${program}`);
  await mkdir(join(target, 'bin'), { recursive: true });
  await rename(join(scratch, found), join(target, 'bin', program));
  await chmod(join(target, 'bin', program), 0o755);
}

export async function installFromRelease(program: string, release: Release, installation: Installation): Promise<void> {
  const file = join(installation.scratch, basename(release.url));
  await withDeadline(installation.signal, timeout, (signal) => downloadChecked(release, file, signal));
  await unpack(program, file, installation);
}

export async function installFromNpm(program: string, spec: string, installation: Installation): Promise<void> {
  const { scratch, signal } = installation;
  const file = await run(['npm', 'pack', '--silent', spec], { cwd: scratch, timeout, signal });
  await unpack(program, join(scratch, file.trim()), installation);
}

/** Installs packages and their dependencies into the target's `node_modules`, without running their install scripts. */
export async function installNpmPackages(specs: string[], { target, scratch, signal }: Installation): Promise<void> {
  const flags = ['--ignore-scripts', '--no-audit', '--no-fund', '--prefix', target];
  await run(['npm', 'install', ...flags, ...specs], { cwd: scratch, timeout, signal });
}
