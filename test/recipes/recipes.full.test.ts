// Runs the commands of docs/guides/recipes.md with each real tool, against a real PostgreSQL.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { freePort, openWorkDir } from '@podtender/sandbox';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { openDeployment } from './deployment.ts';
import { excerptsOf } from './page.ts';
import { startPostgres } from './postgres.ts';
import { writeRelease } from './releases.ts';
import { TOOLS } from './tools.ts';

let workDir, postgres;

beforeAll(async () => {
  workDir = openWorkDir(mkdtempSync(join(tmpdir(), 'podtender-recipes-')), console.error);
  postgres = await startPostgres(workDir);
});

afterAll(async () => {
  await workDir.processes.close();
  rmSync(workDir.dir, { recursive: true });
});

const failure = (words) => ({ message: expect.stringMatching(words), terminationMessage: '' });
const unindented = (text) => text.replace(/^ +/gm, '');

describe.for(Object.keys(TOOLS))('%s', (tool) => {
  let installed;
  beforeAll(async () => {
    installed = await TOOLS[tool](workDir, postgres);
  });
  const open = () => openDeployment({ tool, installed, postgres, dir: workDir.dir });

  test('a column is renamed, and each release can be rolled back until a contract has run', async () => {
    const { release, columns } = await open();
    const [first, second, third] = [1, 2, 3].map((number) => release(number));
    const deploy = async ({ migrate, post }) => {
      await migrate();
      return [await post(), await columns()];
    };

    expect(await deploy(first), 'an empty database').toEqual(['no-op', 'id name']);
    expect(await first.add('Ada')).toEqual(['Ada']);

    await second.migrate();
    expect(await columns(), 'the expand').toBe('id name full_name');
    expect(await second.add('Bo')).toEqual(['Ada', 'Bo']);

    expect(await deploy(first), 'a rollback before the contract').toEqual(['no-op', 'id name full_name']);
    expect(await first.add('Cy')).toEqual(['Ada', 'Bo', 'Cy']);

    expect(await deploy(second), 'the contract').toEqual(['', 'id full_name']);
    expect(await second.add('Di')).toEqual(['Ada', 'Bo', 'Cy', 'Di']);
    await expect(first.add('Ed'), 'what the fence is for').rejects.toThrow(/(column|attribute) ["']name["']/);

    expect(await deploy(second), 'nothing to do').toEqual(['no-op', 'id full_name']);
    expect(await deploy(third), 'nothing to contract').toEqual(['no-op', 'id full_name email']);

    expect(await deploy(second), 'a rollback after a no-op').toEqual(['no-op', 'id full_name email']);
    expect(await second.add('Flo')).toEqual(['Ada', 'Bo', 'Cy', 'Di', 'Flo']);
  });

  test("on an empty database, a later release leaves an earlier one's contract to its post step", async () => {
    const { release, columns } = await open();
    const { migrate, post, add } = release(3);
    await migrate();
    expect(await columns()).toBe('id name full_name email');
    expect(await add('Ada')).toEqual(['Ada']);
    expect([await post(), await columns()]).toEqual(['', 'id full_name email']);
    expect(await add('Bo')).toEqual(['Ada', 'Bo']);
  });

  test('a failing expand or contract fails its step, and the next try does the work', async () => {
    const { release, columns, sql } = await open();
    const { migrate, post } = release(2);
    await release(1).migrate();

    await sql('alter table customers add column full_name text');
    await expect(migrate()).rejects.toMatchObject(failure(/already exists/));
    await sql('alter table customers drop column full_name');
    await migrate();

    await sql('create view names as select name from customers');
    await expect(post()).rejects.toMatchObject(failure(/other objects depend on it/));
    await sql('drop view names');
    expect([await post(), await columns()]).toEqual(['', 'id full_name']);
  });

  test('an unreachable database fails both steps, even of a release with no contract', async () => {
    const { migrate, post } = (await open()).release(1, { port: await freePort() });
    for (const step of [migrate, post]) await expect(step()).rejects.toMatchObject(failure(/refused/i));
  });

  for (const { file, text } of excerptsOf(tool)) {
    test(`the page quotes ${file} as it is run`, () => {
      const folder = writeRelease(tool, 2, workDir.data(tool));
      expect(unindented(readFileSync(join(folder, file), 'utf8'))).toContain(unindented(text));
    });
  }

  if (tool === 'Rails') {
    test("db:prepare at the server's start runs no contract", async () => {
      const { release, columns } = await open();
      await release(1).migrate();
      await release(2).exec(['bin/rails', 'db:prepare']);
      expect(await columns()).toBe('id name full_name');
    });

    test('the post step passes on a database that was loaded from db/schema.rb', async () => {
      const { release, columns, sql } = await open();
      const { migrate, post, exec } = release(3);
      await migrate();
      await post();
      await exec(['bin/rails', 'db:schema:dump']);
      await sql('drop schema public cascade; create schema public');
      await exec(['bin/rails', 'db:schema:load']);
      await migrate();
      expect([await post(), await columns()]).toEqual(['', 'id full_name email']);
    });
  }

  if (tool === 'Django') {
    test('makemigrations finds nothing to add to the split migrations', async () => {
      const { exec } = (await open()).release(3);
      expect(await exec(['python', 'manage.py', 'makemigrations', '--check'])).toBe('No changes detected');
    });
  }

  if (tool === 'Alembic') {
    test('a new revision in place of a reverted one fails the migration, and is not skipped', async () => {
      const { release } = await open();
      await release(3).migrate();
      const { folder, migrate } = release(2);
      writeFileSync(
        join(folder, 'migrations/versions/other.py'),
        'revision = "other"\ndown_revision = "add_full_name"\n',
      );
      await expect(migrate()).rejects.toMatchObject(failure(/Can't locate revision identified by 'add_email'/));
    });

    test('a revision that was downgraded is applied again', async () => {
      const { release, columns } = await open();
      const { migrate, exec } = release(3);
      await migrate();
      await exec(['alembic', 'downgrade', 'add_full_name']);
      expect(await columns()).toBe('id name full_name');
      await migrate();
      expect(await columns()).toBe('id name full_name email');
    });
  }
});
