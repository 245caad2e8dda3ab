import { chmodSync, chownSync, mkdirSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { run } from '@podtender/programs';
import { freePort } from '@podtender/sandbox';

const NOBODY = 65_534;

/** A PostgreSQL on loopback, which ends with the processes of `workDir`. */
export async function startPostgres({ dir, programs, processes }) {
  await programs.ensure(['initdb']);
  let bin = dirname(realpathSync(programs.path('initdb')));
  const psql = join(bin, 'psql');
  const data = join(dir, 'postgres');
  mkdirSync(data);
  const asOwner = [];
  // PostgreSQL does not run as root, and no other user can read root's cache.
  if (process.getuid() === 0) {
    await run(['cp', '-a', dirname(bin), join(dir, 'programs')]);
    bin = join(dir, 'programs', 'bin');
    chmodSync(dir, 0o755);
    chownSync(data, NOBODY, NOBODY);
    asOwner.push('setpriv', `--reuid=${NOBODY}`, `--regid=${NOBODY}`, '--clear-groups');
  }
  const port = await freePort();
  await run(
    [...asOwner, join(bin, 'initdb'), '--no-sync', '-A', 'trust', '-U', 'postgres', '-E', 'UTF8', '--no-locale', data],
    { cwd: dir },
  );
  const flags = ['-D', data, '-h', '127.0.0.1', '-p', String(port), '-k', '', '-F'];
  const server = processes.start('postgres', [...asOwner, join(bin, 'postgres'), ...flags]);
  const sql = async (database, query) =>
    (await run([psql, '-XAtc', query, `postgres://postgres@127.0.0.1:${port}/${database}`])).trim();
  await server.until('PostgreSQL to answer', () => sql('postgres', 'select 1'));
  return { port, sql };
}
