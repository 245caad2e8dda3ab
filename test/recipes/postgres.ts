import { chmodSync, chownSync, existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { run } from '@podtender/programs';
import { freePort } from '@podtender/sandbox';
import { entriesUnderUsr, NATIVE_LIBRARIES } from './debian.ts';

const NOBODY = 65_534;

/**
 * Starts Debian's PostgreSQL on loopback, until the processes of `workDir` end. conda-forge's does not run from the cache,
 * since it looks for its files in the folder that it was installed into.
 */
export async function startPostgres({ dir, programs, processes }) {
  const [root, data] = [join(dir, 'programs'), join(dir, 'postgres')];
  mkdirSync(data);
  // PostgreSQL does not run as root, and no other user can read root's cache.
  await run(['cp', '-aH', await programs.unpack(['postgresql']), root]);
  const asOwner = [];
  if (process.getuid() === 0) {
    chmodSync(dir, 0o755);
    chownSync(data, NOBODY, NOBODY);
    asOwner.push('setpriv', `--reuid=${NOBODY}`, `--regid=${NOBODY}`, '--clear-groups');
  }
  const command = (name) => [
    'env',
    `LD_LIBRARY_PATH=${join(root, 'usr', NATIVE_LIBRARIES)}`,
    entriesUnderUsr(root, 'lib/postgresql')
      .map((version) => join(version, 'bin', name))
      .find(existsSync),
  ];

  const port = await freePort();
  const settings = ['--no-sync', '--no-locale', '--encoding=UTF8', '--auth=trust', '--username=postgres'];
  await run([...asOwner, ...command('initdb'), ...settings, data], { cwd: dir });
  const flags = ['-D', data, '-h', '127.0.0.1', '-p', String(port), '-k', '', '-F'];
  const server = processes.start('postgres', [...asOwner, ...command('postgres'), ...flags]);
  const psql = [...command('psql'), '-XAtq'];
  const sql = async (database, query) =>
    (await run([...psql, '-c', query, `postgres://postgres@127.0.0.1:${port}/${database}`])).trim();
  await server.until('PostgreSQL to answer', () => sql('postgres', 'select 1'));
  return { port, psql, sql };
}
