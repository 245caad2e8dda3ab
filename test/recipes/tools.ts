// Installs each tool into the program cache, and says what its application's image would have: folders on PATH, variables
// for a database, and the command that adds a customer.
import { chmodSync, realpathSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { entriesUnderUsr, NATIVE_LIBRARIES } from './debian.ts';

const urlOf = ({ port, database }, scheme = 'postgres') =>
  `${scheme}://postgres@127.0.0.1:${port}/${database}?sslmode=disable`;
const libpq = ({ port, database }) => ({
  PGHOST: '127.0.0.1',
  PGPORT: String(port),
  PGUSER: 'postgres',
  PGDATABASE: database,
});
const addWith = (psql) => (name) => [...psql, '-v', 'ON_ERROR_STOP=1', '-v', `customer=${name}`, '-f', 'app.sql'];
const folderOf = (programs, name) => dirname(realpathSync(programs.path(name)));

/** Makes a command that runs `line` with its arguments, and gives its folder. */
function launcher(workDir, name, line) {
  const file = workDir.write(join('launchers', name, name), `#!/bin/sh\nexec ${line} "$@"\n`);
  chmodSync(file, 0o755);
  return dirname(file);
}

export const installPython = (programs) =>
  programs.unpack(['python=3.13', 'django=5.2', 'alembic=1', 'psycopg2=2'], 'conda-forge');

export const TOOLS = {
  async Django({ programs }) {
    const prefix = await installPython(programs);
    return { path: [join(prefix, 'bin')], env: libpq, add: (name) => ['python', 'manage.py', 'add_customer', name] };
  },

  async Rails({ programs }) {
    const root = await programs.unpack(['ruby', 'ruby-railties', 'ruby-activerecord', 'ruby-pg']);
    // Debian's Ruby looks only under /usr.
    const searchPath = (...folders) => entriesUnderUsr(root, ...folders).join(delimiter);
    const ruby = {
      LD_LIBRARY_PATH: join(root, 'usr', NATIVE_LIBRARIES),
      RUBYLIB: searchPath('lib/ruby', `${NATIVE_LIBRARIES}/ruby`, `${NATIVE_LIBRARIES}/ruby/vendor_ruby`),
      GEM_PATH: searchPath('lib/ruby/gems', 'share/rubygems-integration', `${NATIVE_LIBRARIES}/rubygems-integration`),
    };
    return {
      path: [join(root, 'usr', 'bin')],
      env: (at) => ({ ...ruby, RAILS_ENV: 'production', SECRET_KEY_BASE: 'test', DATABASE_URL: urlOf(at) }),
      add: (name) => ['bin/rails', 'runner', 'app.rb', name],
    };
  },

  async Alembic(workDir) {
    const prefix = await installPython(workDir.programs);
    return {
      // The package's own script names the folder that it was installed into, which has been renamed since.
      path: [launcher(workDir, 'alembic', 'python -m alembic'), join(prefix, 'bin')],
      env: (at) => ({ DATABASE_URL: urlOf(at, 'postgresql+psycopg2') }),
      add: (name) => ['python', 'app.py', name],
    };
  },

  async Liquibase({ programs }, { psql }) {
    await programs.ensure(['java']);
    // Its makers' package holds the whole distribution, with PostgreSQL's driver.
    const root = await programs.unpack(['liquibase@4.28.1'], 'npm');
    return {
      path: [join(root, 'node_modules', 'liquibase', 'dist', 'liquibase'), folderOf(programs, 'java')],
      env: (at) => ({
        ...libpq(at),
        LIQUIBASE_COMMAND_URL: `jdbc:postgresql://127.0.0.1:${at.port}/${at.database}`,
        LIQUIBASE_COMMAND_USERNAME: 'postgres',
        LIQUIBASE_ANALYTICS_ENABLED: 'false',
        JAVA_OPTS: '-XX:TieredStopAtLevel=1 -XX:+UseSerialGC',
      }),
      add: addWith(psql),
    };
  },

  async knex({ programs }) {
    const root = await programs.unpack(['knex@3.3', 'pg@8'], 'npm');
    return {
      path: [dirname(process.execPath)],
      link: (app) => symlinkSync(join(root, 'node_modules'), join(app, 'node_modules')),
      env: (at) => ({ DATABASE_URL: urlOf(at), npm_config_offline: 'true', npm_config_update_notifier: 'false' }),
      add: (name) => ['node', 'app.js', name],
    };
  },

  async dbmate({ programs }, { psql }) {
    await programs.ensure(['dbmate']);
    return {
      path: [folderOf(programs, 'dbmate')],
      env: (at) => ({ ...libpq(at), DATABASE_URL: urlOf(at) }),
      add: addWith(psql),
    };
  },
};
