// Migrations as users bring them: by the chart, with its default settings, on the real node.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { sleep } from '@podtender/async';
import { DEMO_IMAGE, exampleManifest } from '@podtender/manifests';
import { Programs } from '@podtender/programs';
import { loadDatabaseImages } from '@podtender/sandbox';
import { expect } from 'vitest';
import { parseAllDocuments, stringify } from 'yaml';
import { cluster, nodeTest as test } from '../support/fixtures.ts';
import { helm, kubectl, scratchFile, succeeds } from '../support/helm.ts';
import { REQUIRED } from '../support/migrations.ts';
import { only, releaseFor } from '../support/release.ts';
import { eventually } from '../support/test-env.ts';

const PATIENCE_MS = 240_000;
const LONG = { timeout: 900_000 };
const yamlOf = (objects) => objects.map((object) => stringify(object)).join('---\n');

/** Installs podtender for some new namespaces, and gives the means to work in each. */
async function installFor(testEnv, onTestFinished, ...names) {
  const release = await releaseFor(testEnv, onTestFinished);
  const namespaces = await Promise.all(names.map((name) => testEnv.addNamespace(`${testEnv.namespace}-${name}`)));
  await release.apply({ ...only('injector', 'migration-runner'), mode: 'compact', namespaces });
  return namespaces.map((namespace) => {
    const run = (...args) => succeeds(kubectl('-n', namespace, ...args));
    const says = (read, words) =>
      eventually(
        `${namespace}: ${words}`,
        async () => {
          const text = await read();
          if (words.test(text)) return text;
          await sleep(500);
          throw new Error(text);
        },
        PATIENCE_MS,
      );
    testEnv.afterwards(() => run('delete', 'deployments,migrators,jobs', '--all', '--wait=false'));
    return {
      namespace,
      run,
      apply: (text) => run('apply', '-f', scratchFile(text)),
      rolledOut: (name) =>
        eventually(name, () => run('rollout', 'status', `deployment/${name}`, '--timeout=20s'), PATIENCE_MS),
      condition: (type, words) =>
        says(() => run('get', 'migrators', '-o', `jsonpath={..conditions[?(@.type=="${type}")].message}`), words),
      explains: (target, words) =>
        says(async () => (await release.cli('explain', '-n', namespace, target)).stdout, words),
      cli: (...args) => succeeds(release.cli(...args, '-n', namespace)),
    };
  });
}

function migrator(spec) {
  const own = { selector: { matchLabels: { app: 'web' } }, ...spec, job: { backoffLimit: 0, keep: '1h', ...spec.job } };
  return { apiVersion: 'migrations.coderanger.net/v1beta1', kind: 'Migrator', metadata: { name: 'db' }, spec: own };
}

function deployment({ container, more = [], ...spec }, build = '1') {
  const labels = { app: 'web' };
  const containers = [
    { name: 'web', image: DEMO_IMAGE, command: ['sh', '-c', 'touch /tmp/up; sleep 3600'], ...container },
    ...more,
  ];
  const metadata = { labels, annotations: { ...REQUIRED, 'podtender.io/release-id': build } };
  const template = { metadata, spec: { terminationGracePeriodSeconds: 1, containers, ...spec } };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: 'web' },
    spec: { selector: { matchLabels: labels }, template },
  };
}

test(
  'pods with hooks, waiting init containers and proxies are migrated, or told how',
  LONG,
  async ({ testEnv, onTestFinished }) => {
    const [hooks, init, proxied, unmounted] = await installFor(
      testEnv,
      onTestFinished,
      'hooks',
      'init',
      'proxied',
      'unmounted',
    );
    const shell = (name, script, more) => ({ name, image: DEMO_IMAGE, command: ['sh', '-c', script], ...more });
    const withHooksAndOnePerNode = async () => {
      const alone = {
        topologyKey: 'kubernetes.io/hostname',
        labelSelector: { matchLabels: { app: 'web' } },
        namespaces: [hooks.namespace],
      };
      const container = {
        lifecycle: { postStart: { exec: { command: ['sh', '-c', 'sleep 1; test -e /tmp/up'] } } },
        ports: [{ containerPort: 80, hostPort: 38_080 }],
      };
      const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [alone] } };
      await hooks.apply(yamlOf([migrator({ command: ['sleep', '4'] }), deployment({ container, affinity })]));
      await hooks.rolledOut('web');
    };
    const withInitContainer = async () => {
      const volumeMounts = [{ name: 'db', mountPath: '/db' }];
      const pod = {
        container: { volumeMounts },
        initContainers: [shell('schema', 'until test -e /db/schema; do sleep 1; done', { volumeMounts })],
        volumes: [{ name: 'db', hostPath: { path: join(cluster.dir, init.namespace), type: 'DirectoryOrCreate' } }],
      };
      const command = ['touch', '/db/schema'];
      await init.apply(yamlOf([migrator({ command }), deployment(pod)]));
      await init.condition('Ready', /init container schema .*spec.job.skipInitContainers/);
      await init.explains('deploy/web', /init container schema .*spec.job.skipInitContainers/s);
      await init.apply(yamlOf([migrator({ command, job: { skipInitContainers: ['schema'] } })]));
      await init.rolledOut('web');
    };
    const withProxy = async () => {
      const proxy = shell('proxy', 'sleep 3; exec httpd -f -p 5432', { readinessProbe: { tcpSocket: { port: 5432 } } });
      const command = ['sh', '-c', 'nc 127.0.0.1 5432 </dev/null'];
      await proxied.apply(yamlOf([migrator({ command }), deployment({ more: [proxy] })]));
      await proxied.explains('deploy/web', /without the application's proxy.*Connection refused/s);
      await proxied.apply(yamlOf([migrator({ command, job: { sidecars: ['proxy'] } })]));
      await proxied.rolledOut('web');
    };
    const withMissingSecret = async () => {
      const pod = {
        container: { volumeMounts: [{ name: 'keys', mountPath: '/keys' }] },
        volumes: [{ name: 'keys', secret: { secretName: 'keys' } }],
      };
      await unmounted.apply(yamlOf([migrator({ command: ['true'] }), deployment(pod)]));
      await unmounted.condition('Ready', /cannot be set up.*secret "keys" not found/);
      await unmounted.run('create', 'secret', 'generic', 'keys');
      await unmounted.rolledOut('web');
    };
    await Promise.all([withHooksAndOnePerNode(), withInitContainer(), withProxy(), withMissingSecret()]);
  },
);

test(
  "each Helm upgrade runs its own release's migration, and a failed one is told after its rollback",
  LONG,
  async ({ testEnv, onTestFinished }) => {
    const [charted, late] = await installFor(testEnv, onTestFinished, 'charted', 'late');
    const byHelm = async () => {
      const chart = testEnv.workDir.data('chart');
      const build = '{{ .Values.build }}';
      mkdirSync(join(chart, 'templates'), { recursive: true });
      writeFileSync(join(chart, 'Chart.yaml'), stringify({ apiVersion: 'v2', name: 'web', version: '1.0.0' }));
      const command = ['sh', '-c', `echo to ${build}; test ${build} != broken`];
      writeFileSync(join(chart, 'templates', 'all.yaml'), yamlOf([deployment({}, build), migrator({ command })]));
      const upgrade = (value, ...flags) =>
        helm(
          'upgrade',
          '--install',
          'web',
          chart,
          '-n',
          charted.namespace,
          '--wait',
          '--set',
          `build=${value}`,
          ...flags,
        );
      for (const value of ['a', 'b', 'c']) {
        await succeeds(upgrade(value));
        expect(await charted.run('logs', 'job/db-migrations')).toBe(`to ${value}\n`);
      }
      expect((await upgrade('broken', '--atomic', '--timeout=40s')).code).toBe(1);
      await charted.explains('deploy/web', /not stuck.*#broken was rolled back after its migration.*exit code 1/s);
      expect(await charted.cli('migrations')).toContain('#broken was rolled back');
      expect(await charted.run('logs', 'job/db-migrations')).toBe('to broken\n');
    };
    const aMinuteLate = async () => {
      const specOf = (build) => migrator({ forRelease: build, command: ['echo', build] });
      await late.apply(yamlOf([specOf('1'), deployment({}, '1')]));
      await late.rolledOut('web');
      await late.apply(yamlOf([deployment({}, '2')]));
      await Promise.all([sleep(60_000), late.explains('deploy/web', /spec.forRelease is "1"/)]);
      expect(await late.run('logs', 'job/db-migrations')).toBe('1\n');
      await late.apply(yamlOf([specOf('2')]));
      await late.rolledOut('web');
      expect(await late.run('logs', 'job/db-migrations')).toBe('2\n');
    };
    await Promise.all([byHelm(), aMinuteLate()]);
  },
);

test(
  'a column is renamed under load with no failed query, which the same step at the end of the rollout cannot do',
  LONG,
  async ({ testEnv, onTestFinished }) => {
    const [[shop, control]] = await Promise.all([
      installFor(testEnv, onTestFinished, 'shop', 'control'),
      loadDatabaseImages(cluster.dir, new Programs()),
    ]);
    const sql = async ({ run }, query) =>
      (await run('exec', 'deployment/shop-database', '--', 'psql', '-Atc', query)).trim();
    const count = async (where, filter) => Number(await sql(where, `select count(*) from queries where ${filter}`));
    const columns = (where) =>
      sql(
        where,
        "select string_agg(attname, ' ') from pg_attribute where attrelid = 'customers'::regclass and attnum > 0 and not attisdropped",
      );
    const rollOut = async (where, manifest) => {
      await where.apply(manifest);
      await Promise.all(['shop-web', 'shop-worker'].map(where.rolledOut));
    };
    const next = parseAllDocuments(exampleManifest('shop-v2', true)).map((document) => document.toJS());
    const { post, ...withoutPost } = next[0].spec;

    await Promise.all([shop, control].map((where) => rollOut(where, exampleManifest('shop', true))));
    await rollOut(control, yamlOf([{ ...next[0], spec: withoutPost }, ...next.slice(1)]));
    const [web] = JSON.parse(
      await control.run(
        'get',
        'pods',
        '-o',
        'json',
        '-l',
        'app.kubernetes.io/version=2,app.kubernetes.io/component=web',
      ),
    ).items;
    await control.run('exec', web.metadata.name, '--', ...post.command);
    await eventually('queries to fail', async () => (await count(control, "release = '1' and failed")) > 0);

    await rollOut(shop, exampleManifest('shop-v2', true));
    await shop.condition('PostMigrationsReady', /of older releases to stop/);
    expect(await columns(shop)).toBe('id name full_name');
    await shop.condition('PostMigrationsReady', /has run/);
    expect(await columns(shop)).toBe('id full_name');

    await shop.run('rollout', 'undo', 'deployment/shop-web');
    await shop.explains(
      'deploy/shop-web',
      /Its release, 1, is fenced.*podtender migrations allow -n \S+ shop --release 1/s,
    );
    await sleep(10_000);
    const pods = JSON.parse(await shop.run('get', 'pods', '-o', 'json', '-l', 'app.kubernetes.io/component=web')).items;
    expect(
      pods.map(({ metadata, status }) => `${metadata.labels['app.kubernetes.io/version']} ${status.phase}`).sort(),
    ).toEqual(['1 Pending', ...Array(3).fill('2 Running')]);
    const [old, renamed, failed] = await Promise.all(
      ["release = '1'", "release = '2'", 'failed'].map((filter) => count(shop, filter)),
    );
    console.info(`${failed} of ${old + renamed} queries failed; in the control, ${await count(control, 'failed')}`);
    expect([old > 200, renamed > 200, failed]).toEqual([true, true, 0]);
  },
);
