import { randomBytes } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { execa } from 'execa';
import { specOf } from './page.ts';
import { writeRelease } from './releases.ts';

/** A new database, and the releases of one tool's application around it. */
export async function openDeployment({ tool, installed, postgres, dir }) {
  const database = `shop_${randomBytes(4).toString('hex')}`;
  const home = join(dir, database);
  mkdirSync(home);
  await postgres.sql('postgres', `create database ${database}`);
  const spec = specOf(tool);

  function release(number, { port = postgres.port } = {}) {
    const cwd = writeRelease(tool, number, join(home, String(number)));
    const env = {
      HOME: home,
      PATH: [...installed.path, process.env.PATH].join(delimiter),
      ...installed.env({ port, database }),
    };
    installed.link?.(cwd);
    const exec = async ([program, ...args]) =>
      (await execa(program, args, { cwd, env, extendEnv: false, stdin: 'ignore' })).stdout;

    /** Runs a command as its Job would, and gives its termination message. A failure has it as `terminationMessage`. */
    async function step(command) {
      const log = join(home, 'termination-log');
      const message = () => readFileSync(log, 'utf8').trim();
      writeFileSync(log, '');
      await exec([...command, ...spec.args].map((word) => word.replaceAll('/dev/termination-log', log))).catch(
        (error) => {
          throw Object.assign(error, { terminationMessage: message() });
        },
      );
      return message();
    }

    return {
      folder: cwd,
      exec,
      migrate: () => step(spec.command),
      post: () => step(spec.post.command),
      /** The application adds a customer, and lists them all. */
      add: async (name) => (await exec(installed.add(name))).split('\n'),
    };
  }

  const sql = (query) => postgres.sql(database, query);
  const columns = () =>
    sql(`select string_agg(column_name, ' ' order by ordinal_position) from information_schema.columns
      where table_name = 'customers'`);
  return { release, sql, columns };
}
