import { copyFileSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Programs } from '@podtender/programs';
import { importImage } from '@podtender/sandbox';
import { expect } from 'vitest';
import { cluster, nodeTest as test } from '../support/fixtures.ts';
import { helm, kubectl, succeeds } from '../support/helm.ts';
import { Migrations, REQUIRED, waitersOf, webPod } from '../support/migrations.ts';
import { only, releaseFor } from '../support/release.ts';
import { eventually } from '../support/test-env.ts';

const PATIENCE_MS = 240_000;
const imageOf = (version) => `sandbox.local/web:${version}`;
const shell = (script) => ['/busybox', 'sh', '-c', `read v </version; ${script}`];
const SERVE = shell('echo "start $v" >>/shared/log; exec /busybox sleep 3600');
const MIGRATE = shell(`echo "begin $v" >>/shared/log
  while [ -e /shared/hold ]; do /busybox sleep 0.2; done
  if [ -e /shared/broken ]; then exit 3; fi
  echo "end $v" >>/shared/log`);

async function loadImages(testEnv, versions) {
  for (const version of versions) {
    const rootfs = testEnv.workDir.data(version);
    mkdirSync(rootfs);
    copyFileSync(new Programs().path('busybox'), join(rootfs, 'busybox'));
    writeFileSync(join(rootfs, 'version'), `${version}\n`);
    await importImage(cluster.dir, { name: imageOf(version), rootfs });
  }
}

/** A Deployment of three and its Migrator. Every start, and each migration's begin and end, is a line on one volume. */
class Shop {
  constructor(testEnv, namespace, waitWith) {
    Object.assign(this, { testEnv, namespace, waitWith });
    this.shared = join(cluster.dir, `shared-${namespace}`);
    this.deployment = `/apis/apps/v1/namespaces/${namespace}/deployments`;
    this.migrators = `/apis/migrations.coderanger.net/v1beta1/namespaces/${namespace}/migrators`;
    mkdirSync(this.shared);
  }

  /** In Helm's order: the Deployment first. */
  async install() {
    const labels = { app: 'web' };
    const spec = {
      terminationGracePeriodSeconds: 0,
      containers: [
        { name: 'web', image: imageOf('v1'), command: SERVE, volumeMounts: [{ name: 'shared', mountPath: '/shared' }] },
      ],
      volumes: [{ name: 'shared', hostPath: { path: this.shared } }],
    };
    await this.testEnv.api('POST', this.deployment, {
      metadata: { name: 'web' },
      spec: {
        replicas: 3,
        strategy: { rollingUpdate: { maxSurge: 3, maxUnavailable: 0 } },
        selector: { matchLabels: labels },
        template: { metadata: { labels, annotations: REQUIRED }, spec },
      },
    });
    await this.refusal('no migrators found matching pod');
    await this.testEnv.api('POST', this.migrators, {
      apiVersion: 'migrations.coderanger.net/v1beta1',
      kind: 'Migrator',
      metadata: {
        name: 'db',
        annotations: { 'podtender.io/wait-with': this.waitWith, 'podtender.io/job-backoff-limit': '0' },
      },
      spec: { selector: { matchLabels: labels }, command: MIGRATE },
    });
  }

  refusal(words) {
    const read = async () => (await this.testEnv.api('GET', `${this.deployment}/web`)).status.conditions;
    return this.until(`a refusal with "${words}"`, async () =>
      (await read()).some(({ message }) => message.includes(words)),
    );
  }

  until(what, probe) {
    return eventually(`${this.waitWith}: ${what}`, probe, PATIENCE_MS);
  }

  rollOut(version) {
    return succeeds(kubectl('set', 'image', '-n', this.namespace, 'deployment/web', `web=${imageOf(version)}`));
  }

  async pods() {
    const { items } = await this.testEnv.api('GET', `/api/v1/namespaces/${this.namespace}/pods?labelSelector=app=web`);
    return items.filter(({ metadata }) => !metadata.deletionTimestamp);
  }

  /** Waits until the pods are three of each: those that run, and those that are held. */
  async has(running, held) {
    const wanted = [`${running} Running`, ...(held ? [`${held} Pending`] : [])]
      .flatMap((each) => [each, each, each])
      .sort();
    await this.until(wanted.join(), async () => {
      const found = (await this.pods()).map(
        ({ spec, status }) => `${spec.containers[0].image.split(':')[1]} ${status.phase}`,
      );
      if (found.sort().join() === wanted.join() && this.log.filter((line) => line === `start ${running}`).length >= 3)
        return true;
      throw new Error(found.join());
    });
  }

  get log() {
    return existsSync(join(this.shared, 'log'))
      ? readFileSync(join(this.shared, 'log'), 'utf8').trim().split('\n')
      : [];
  }

  async flag(name, during) {
    writeFileSync(join(this.shared, name), '');
    await during();
    rmSync(join(this.shared, name));
  }

  condition(reason) {
    return this.until(reason, async () =>
      (await this.testEnv.api('GET', `${this.migrators}/db`)).status.conditions.find((each) => each.reason === reason),
    );
  }
}

const migrated = (version) => [`begin ${version}`, `end ${version}`, ...Array(3).fill(`start ${version}`)];

async function rollOutFailRetryAndRollBack(shop, release) {
  await shop.install();
  await shop.has('v1');
  await shop.flag('hold', async () => {
    await shop.rollOut('v2');
    await shop.until('the migration to begin', () => shop.log.includes('begin v2'));
    await shop.has('v1', 'v2');
    const held = (await shop.pods()).filter(({ status }) => status.phase === 'Pending');
    const byGate = shop.waitWith === 'scheduling-gate';
    expect(held.map((pod) => [waitersOf(pod).length, pod.spec.schedulingGates?.length ?? 0])).toEqual(
      Array(3).fill(byGate ? [0, 1] : [1, 0]),
    );
  });
  await shop.has('v2');
  await shop.flag('broken', async () => {
    await shop.rollOut('v3');
    expect((await shop.condition('MigrationsFailed')).message).toMatch(/db-migrations.*exit code 3/);
    await shop.has('v2', 'v3');
  });
  await succeeds(release.cli('migrations', 'retry', 'db', '-n', shop.namespace));
  await shop.has('v3');
  await shop.rollOut('v1');
  await shop.has('v1');
  await shop.condition('MigrationsUpToDate');
  await shop.until('the starts', () => shop.log.length >= 19);
  expect(shop.log).toEqual([
    ...migrated('v1'),
    ...migrated('v2'),
    'begin v3',
    ...migrated('v3'),
    ...Array(3).fill('start v1'),
  ]);
}

test(
  'on a real node, rollouts wait for their migration, fail, retry and roll back, and outlast NATS and the injectors',
  { timeout: 800_000 },
  async ({ testEnv, onTestFinished }) => {
    const release = await releaseFor(testEnv, onTestFinished);
    const namespaces = [testEnv.namespace, await testEnv.addNamespace(`${testEnv.namespace}-gated`)];
    const shops = [
      new Shop(testEnv, namespaces[0], 'init-container'),
      new Shop(testEnv, namespaces[1], 'scheduling-gate'),
    ];
    const both = (step) => Promise.all(shops.map(step));
    testEnv.afterwards(() =>
      both((shop) => Promise.all([testEnv.api('DELETE', shop.deployment), testEnv.api('DELETE', shop.migrators)])),
    );
    const values = {
      ...only('injector', 'migration-runner'),
      namespaces,
      watcher: { replicas: 1 },
      injector: { settings: { shutdownDelay: '1s' } },
      migrationRunner: { settings: { outagePollInterval: '2s' } },
    };
    await Promise.all([release.apply(values), loadImages(testEnv, ['v1', 'v2', 'v3', 'v4'])]);
    // A Deployment goes on showing its first refusal, which must not be that of a Service with no route yet.
    const probe = () => new Migrations(testEnv).dryRun(webPod('probe:1', { annotations: REQUIRED }));
    await eventually('the webhook to answer', () =>
      probe().then(
        () => false,
        ({ message }) => message.includes('no migrators'),
      ),
    );
    await both((shop) => rollOutFailRetryAndRollBack(shop, release));

    const webhooks = () =>
      succeeds(
        kubectl(
          'get',
          'mutatingwebhookconfigurations',
          '-o',
          'jsonpath={..webhooks}',
          ...['required', 'namespaces'].map((end) => `${testEnv.ownNamespace}-podtender-${end}`),
        ),
      );
    const before = await webhooks();
    await release.apply({
      ...values,
      injector: { ...values.injector, podDisruptionBudget: { maxUnavailable: '50%' } },
    });
    expect([await webhooks(), before.includes('guarded.migrations.podtender.io')]).toEqual([before, true]);

    const scale = async (workload, component, replicas) => {
      await succeeds(
        kubectl('scale', ...release.inside, `${workload}/podtender-${component}`, `--replicas=${replicas}`),
      );
      const selector = `app.kubernetes.io/component=${component}`;
      if (replicas === 0)
        await succeeds(kubectl('wait', ...release.inside, '--for=delete', 'pod', '-l', selector, '--timeout=120s'));
    };
    const seen = shops.map(({ log }) => log.length);
    await scale('statefulset', 'nats', 0);
    let down;
    await both((shop) =>
      shop.flag('hold', async () => {
        await shop.rollOut('v4');
        await shop.until('the migration to begin', () => shop.log.includes('begin v4'));
        await Promise.all(shops.map((each) => each.has('v1', 'v4')));
        await (down ??= scale('deployment', 'injector', 0));
      }),
    );
    await both((shop) => shop.condition('MigrationsSucceeded'));
    await expect(testEnv.createPod('unrelated')).rejects.toThrow('failed calling webhook');
    await shops[1].has('v4');
    await shops[0].has('v1', 'v4');
    await scale('deployment', 'injector', 1);
    await shops[0].has('v4');
    expect(shops.map(({ log }, index) => log.slice(seen[index]))).toEqual([migrated('v4'), migrated('v4')]);

    const refused = await helm('uninstall', 'podtender', ...release.inside);
    const told = refused.stdout + refused.stderr;
    expect([refused.code, ...namespaces.map((name) => told.includes(`${name}/db`))], told).toEqual([1, true, true]);
    await succeeds(helm(.../To keep it: helm ([-\w ]+)/.exec(told)[1].split(' ')));
    await release.apply(values);
    await both((shop) => testEnv.api('DELETE', shop.migrators));
    await succeeds(helm('uninstall', 'podtender', ...release.inside));
    await eventually('pods to be admitted again', () => testEnv.createPod('unrelated'));
  },
);
