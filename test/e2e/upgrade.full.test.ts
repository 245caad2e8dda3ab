import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { VERSION } from '@podtender/contracts';
import { DEMO_IMAGE } from '@podtender/manifests';
import { run } from '@podtender/programs';
import { loadNodeImage, loadPodtenderImage } from '@podtender/sandbox';
import { expect } from 'vitest';
import { diskValues } from '../support/disk-release.ts';
import { cluster, nodeTest as test } from '../support/fixtures.ts';
import { helm, kubectl, succeeds } from '../support/helm.ts';
import { Migrations, REQUIRED } from '../support/migrations.ts';
import { provideVolume, releaseFor, untilWell } from '../support/release.ts';
import { eventually } from '../support/test-env.ts';

const LAST_RELEASE = process.env.TEST_UPGRADE_FROM ?? 'f9db9d9';
/** What it stored must open in every later release. */
const FIRST_RELEASE = 'ada28d6';
const PATIENCE_MS = 180_000;

/** Builds an earlier commit, loads its images with the commit as their tag, and gives its chart. */
async function buildEarlier(commit, onTestFinished) {
  const checkout = mkdtempSync(join(tmpdir(), 'podtender-earlier-'));
  onTestFinished(() => rmSync(checkout, { recursive: true }));
  await run(['sh', '-ec', 'git archive "$0" | tar -xC "$1"; cd "$1"; npm ci', commit, checkout], { timeout: 500_000 });
  for (const load of [loadPodtenderImage, loadNodeImage]) await load(cluster.dir, join(checkout, 'dist'), commit);
  return join(checkout, 'deploy', 'chart');
}

/** Runs a pod of a new release of the application, which waits for its migration and then runs a script on the disk. */
async function runRelease(testEnv, release, script) {
  const container = {
    name: 'app',
    image: DEMO_IMAGE,
    command: ['sh', '-ec', script],
    volumeMounts: [{ name: 'data', mountPath: '/data' }],
  };
  const pod = {
    metadata: {
      name: release,
      labels: { app: 'web' },
      annotations: { 'migrations.coderanger.net/required': 'true', 'podtender.io/release-id': release },
    },
    spec: {
      restartPolicy: 'Never',
      containers: [container],
      volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }],
    },
  };
  await eventually(`${release} to be admitted`, () => testEnv.api('POST', testEnv.pods, pod));
  await eventually(
    `${release} to succeed`,
    async () => (await testEnv.getPod(release)).status.phase === 'Succeeded',
    PATIENCE_MS,
  );
  return (await testEnv.kube.send({ path: `${testEnv.pods}/${release}/log?container=app` })).trim();
}

/** Starts a pod with a disk of its own, and gives what proves that its mount works. */
async function startWriter(testEnv) {
  const spec = {
    storageClassName: testEnv.namespace,
    accessModes: ['ReadWriteOnce'],
    resources: { requests: { storage: '1Gi' } },
  };
  await testEnv.api('POST', `/api/v1/namespaces/${testEnv.namespace}/persistentvolumeclaims`, {
    metadata: { name: 'mounted' },
    spec,
  });
  const container = {
    name: 'app',
    image: DEMO_IMAGE,
    command: ['sleep', '3600'],
    volumeMounts: [{ name: 'data', mountPath: '/data' }],
  };
  await testEnv.api('POST', testEnv.pods, {
    metadata: { name: 'writer' },
    spec: {
      terminationGracePeriodSeconds: 1,
      containers: [container],
      volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'mounted' } }],
    },
  });
  await eventually('the writer', async () => (await testEnv.getPod('writer')).status.phase === 'Running', PATIENCE_MS);
  const sh = (script) => succeeds(kubectl('exec', '-n', testEnv.namespace, 'writer', '--', 'sh', '-ec', script));
  const checksum = await sh('head -c 1000000 /dev/urandom | tee /data/kept | sha256sum; sync /data/kept');
  return async () => {
    await sh('dd if=/dev/urandom of=/data/file count=99 conv=fsync');
    // Past the page cache, so that the present server answers.
    expect(await sh('dd if=/data/kept iflag=direct bs=64k | sha256sum')).toBe(checksum);
  };
}

/** Deploys two releases under a Migrator of their own, and gives what proves that an upgrade has left them alone. */
async function startShop(testEnv, post) {
  const migrations = new Migrations(testEnv);
  const selector = { matchLabels: { app: 'shop' } };
  await migrations.createMigrator({ name: 'shop', spec: { selector, command: ['true'], post } });
  const path = `${migrations.apps}/deployments`;
  const templateOf = (release) => ({
    metadata: { labels: selector.matchLabels, annotations: { ...REQUIRED, 'podtender.io/release-id': release } },
    spec: {
      terminationGracePeriodSeconds: 1,
      containers: [{ name: 'app', image: DEMO_IMAGE, command: ['sleep', '9999'] }],
    },
  });
  const state = async () => {
    const { items } = await testEnv.api('GET', `${testEnv.pods}?labelSelector=app=shop`);
    const { history } = (await migrations.migrator('shop')).status;
    return {
      pods: items.map(({ metadata, status }) => [metadata.uid, status.phase]),
      history: history.map((entry) => [entry.release, entry.result, entry.jobUID, entry.fencedBy, entry.post?.state]),
      jobs: (await migrations.allJobs()).filter(({ metadata }) => metadata.name.startsWith('shop-')),
    };
  };
  const settled = (releases) =>
    eventually(
      'the shop to settle',
      async () => {
        const { pods, history, jobs } = await state();
        const isOver = history.length === releases && (!post || history[0][4] === 'Succeeded');
        return isOver && jobs.length === 0 && pods.length === 1 && pods[0][1] === 'Running' && { pods, history, jobs };
      },
      PATIENCE_MS,
    );
  await testEnv.api('POST', path, { metadata: { name: 'shop' }, spec: { selector, template: templateOf('a') } });
  await settled(1);
  await testEnv.api('PATCH', `${path}/shop`, { spec: { template: templateOf('b') } });
  const before = await settled(2);
  expect(before.history[1][3]).toBe(post && `${DEMO_IMAGE}#b`);
  return async () => {
    await eventually("today's runner to see it", async () => (await migrations.migrator('shop')).status.migrations);
    expect(await state()).toEqual(before);
    await testEnv.api('DELETE', `${path}/shop`);
    await testEnv.api('DELETE', `${migrations.migrators}/shop`);
  };
}

/** Installs an earlier release, and has it store a finished Job, a migration and a file on a disk. */
async function installEarlier(commit, { testEnv, azurite, onTestFinished }) {
  const chart = await buildEarlier(commit, onTestFinished);
  // The shared cluster has today's CRD, which the earlier chart would leave alone.
  await succeeds(kubectl('delete', 'crd', 'migrators.migrations.coderanger.net'));
  const release = await releaseFor(testEnv, onTestFinished);
  const values = {
    namespaces: [testEnv.namespace],
    nats: { persistence: await provideVolume(testEnv) },
    ...(await diskValues(testEnv, azurite, onTestFinished)),
  };
  await release.apply({ ...values, image: { tag: commit }, nodeImage: { tag: commit } }, chart);
  await release.finishJob();
  // Only what the earlier release stored can still tell of it.
  await succeeds(kubectl('delete', 'job', 'job-1', '-n', testEnv.namespace, '--cascade=foreground'));
  const passwords = await release.passwords();
  const migrations = new Migrations(testEnv);
  await migrations.createMigrator({ spec: { command: ['true'] } });
  await testEnv.api('POST', `/api/v1/namespaces/${testEnv.namespace}/persistentvolumeclaims`, {
    metadata: { name: 'data' },
    spec: {
      storageClassName: testEnv.namespace,
      accessModes: ['ReadWriteOnce'],
      resources: { requests: { storage: '1Gi' } },
    },
  });
  const checksum = await runRelease(testEnv, 'r0', 'head -c 4000000 /dev/urandom >/data/file; sha256sum /data/file');
  const releases = ['r0'];

  const podsOf = async (component) =>
    (
      await testEnv.api(
        'GET',
        `/api/v1/namespaces/${testEnv.ownNamespace}/pods?labelSelector=app.kubernetes.io/component=${component}`,
      )
    ).items;
  const expectWhole = async (deployments, tag) => {
    const imageOf = ({ spec }) => spec.containers[0].image;
    const { items } = await testEnv.api('GET', `/apis/apps/v1/namespaces/${testEnv.ownNamespace}/deployments`);
    expect(items.map(({ spec }) => imageOf(spec.template))).toEqual(
      Array(deployments).fill(expect.stringMatching(`:${tag}$`)),
    );
    await eventually(
      'the disk-server to be replaced',
      async () => (await podsOf('disk-server')).every((pod) => imageOf(pod).endsWith(`:${tag}`)),
      PATIENCE_MS,
    );
    await eventually('the disk-server to answer', async () => /disk-server +1\/1/.test(await untilWell(release)));
    expect((await untilWell(release)).match(/^\S+ +(\d)\/\1/gm).length).toBeGreaterThanOrEqual(8);
    releases.push(`r${releases.length}`);
    const [, read] = await Promise.all([
      release.finishJob(),
      runRelease(testEnv, releases.at(-1), 'sha256sum /data/file'),
    ]);
    expect(read).toBe(checksum);
    const { history } = (await migrations.migrator()).status;
    expect(history.map((entry) => `${entry.release} ${entry.result}`).sort()).toEqual(
      releases.map((each) => `${DEMO_IMAGE}#${each} Succeeded`),
    );
    expect(await release.passwords()).toEqual(passwords);
    expect(await succeeds(release.cli('apps', '-n', testEnv.namespace))).toMatch(
      /job:job-1 +- +Succeeded +1 succeeded/,
    );
    expect(await succeeds(release.cli('events'))).toMatch(/sidecar.stopped +\S+\/job-1-/);
  };
  const upgradeTo = async (mode) => {
    await release.underLoad(() => release.apply({ ...values, mode }));
    await expectWhole(mode === 'compact' ? 1 : 7, VERSION);
  };
  return { release, podsOf, expectWhole, upgradeTo };
}

test(
  'the last release is upgraded to either mode and rolled back while Jobs finish and a disk is mounted, and loses nothing',
  { timeout: 1_500_000 },
  async ({ testEnv, azurite, onTestFinished }) => {
    const earlier = await installEarlier(LAST_RELEASE, { testEnv, azurite, onTestFinished });
    const { release, podsOf, expectWhole, upgradeTo } = earlier;
    const [expectMounted, expectLeftAlone] = await Promise.all([
      startWriter(testEnv),
      startShop(testEnv, { command: ['true'] }),
    ]);
    const holders = async () =>
      (await podsOf('disk-holder')).map(({ metadata, status }) => [
        metadata.uid,
        status.containerStatuses[0].restartCount,
      ]);
    const [holder] = await holders();
    const rollBack = async () => {
      await release.underLoad(() =>
        succeeds(helm('rollback', 'podtender', '1', ...release.inside, '--wait', '--timeout=5m')),
      );
      await expectWhole(7, LAST_RELEASE);
    };

    for (const [turn, step] of ['separate', 'compact', 'back', 'compact', 'separate'].entries()) {
      await (step === 'back' ? rollBack() : upgradeTo(step));
      if (turn === 0) await expectLeftAlone();
      await expectMounted();
      expect(await holders()).toEqual([holder]);
    }
    await succeeds(kubectl('delete', 'pod', 'writer', '-n', testEnv.namespace));
  },
);

test(
  'the streams, the Migrator and the disk that the first release stored open after an upgrade with no disk mounted',
  { timeout: 900_000 },
  async ({ testEnv, azurite, onTestFinished }) => {
    const { release, upgradeTo } = await installEarlier(FIRST_RELEASE, { testEnv, azurite, onTestFinished });
    const crdWarning = async () => (await release.cli('migrations', '-n', testEnv.namespace)).stderr;
    // That release's CRD drops `post`.
    expect(await crdWarning()).toContain('the CRD of Migrators needs updating');
    const expectLeftAlone = await startShop(testEnv);
    await upgradeTo('separate');
    await expectLeftAlone();
    expect(await crdWarning()).toBe('');
  },
);
