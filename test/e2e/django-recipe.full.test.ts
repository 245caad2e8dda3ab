// The Django recipe of docs/guides/recipes.md under a real Migrator, on the real node, while the application queries.
import { exampleManifest } from '@podtender/manifests';
import { Programs } from '@podtender/programs';
import { loadDatabaseImages } from '@podtender/sandbox';
import { expect } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { loadDjangoImage } from '../recipes/django-image.ts';
import { specOf } from '../recipes/page.ts';
import { cluster, nodeTest as test } from '../support/fixtures.ts';
import { scratchFile } from '../support/helm.ts';
import { REQUIRED } from '../support/migrations.ts';
import { LONG, openShop } from './deploys/shop.ts';

const REPLICAS = 2;
const labels = { role: 'web' };
const imageOf = (release) => `sandbox.local/django-shop:${release}`;

function podSpec(release, label = release) {
  const variables = { RELEASE: release, PGHOST: 'shop-database', PGUSER: 'postgres', PGDATABASE: 'postgres' };
  const container = {
    name: 'web',
    image: imageOf(release),
    workingDir: '/app',
    command: ['python', 'manage.py'],
    args: ['serve', label],
    env: Object.entries(variables).map(([name, value]) => ({ name, value })),
  };
  // As its container's first process it ignores SIGTERM, so an old pod goes on querying for this long.
  return { terminationGracePeriodSeconds: 15, containers: [container] };
}

function manifestsOf(release) {
  const recipe = specOf('Django');
  const selector = { matchLabels: labels };
  const template = { metadata: { labels, annotations: REQUIRED }, spec: podSpec(release) };
  return [
    {
      apiVersion: 'migrations.coderanger.net/v1beta1',
      kind: 'Migrator',
      metadata: { name: 'db' },
      spec: { ...recipe, selector, forRelease: imageOf(release), post: { ...recipe.post, delay: '0s' } },
    },
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { name: 'web' },
      spec: { replicas: REPLICAS, selector, template },
    },
  ];
}

test(
  'Django renames a column and rolls back a release with no contract, and no query fails',
  LONG,
  async ({ testEnv }) => {
    const [shop] = await Promise.all([openShop(testEnv), loadDatabaseImages(cluster.dir, new Programs())]);
    for (const release of [1, 2, 3]) await loadDjangoImage(cluster.dir, imageOf(release), release);
    const apply = (items) => shop.kubectl('apply', '-f', scratchFile({ apiVersion: 'v1', kind: 'List', items }));
    const sql = async (query) =>
      (await shop.kubectl('exec', 'deployment/shop-database', '--', 'psql', '-Atc', query)).trim();
    const count = async (filter) => Number(await sql(`select count(*) from queries where ${filter}`));
    const columns = () =>
      sql(`select string_agg(column_name, ' ' order by ordinal_position) from information_schema.columns
      where table_name = 'customers'`);
    const postStep = (release, words) => shop.condition('PostMigrationsReady', 'True', `${imageOf(release)} ${words}`);
    const serves = async (release) => {
      await shop.serves(release, REPLICAS);
      const before = await count(`label = '${release}'`);
      await shop.until(`queries of ${release}`, async () => (await count(`label = '${release}'`)) > before + 200);
      const restarts = (await shop.pods()).map(({ status }) => status.containerStatuses[0].restartCount);
      expect(restarts).toEqual(Array(REPLICAS).fill(0));
    };

    const example = parseAllDocuments(exampleManifest('shop', true)).map((document) => document.toJS());
    await apply(example.filter(({ metadata }) => metadata.name === 'shop-database'));
    await shop.kubectl('rollout', 'status', 'deployment/shop-database');
    await sql('create table queries (label text, error text)');

    await apply(manifestsOf('1'));
    await postStep('1', 'had nothing to do');
    await serves('1');

    await apply(manifestsOf('2'));
    await shop.condition('PostMigrationsReady', 'WaitingForOldPods');
    expect(await columns()).toBe('id name full_name');
    await postStep('2', 'has run');
    expect(await columns()).toBe('id full_name');
    await serves('2');

    await apply(manifestsOf('3'));
    await postStep('3', 'had nothing to do');
    await serves('3');

    await apply(manifestsOf('2'));
    await serves('2');
    await shop.condition('Ready', 'True');
    expect(await columns()).toBe('id full_name email');

    console.info(
      `release|queries|failed\n${await sql('select label, count(*), count(error) from queries group by 1 order by 1')}`,
    );
    expect(await sql('select distinct error from queries where error is not null')).toBe('');

    // The control: outside the Migrator's selector, the first release meets the contracted schema, and its failures are counted.
    await apply([{ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'control' }, spec: podSpec('1', 'control') }]);
    await shop.until('queries to fail', async () => (await count(`label = 'control' and error like '%name%'`)) > 0);
  },
);
