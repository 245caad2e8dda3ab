import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DEMO_IMAGE } from '@podtender/manifests';
import { run } from '@podtender/programs';
import { loadNodeImage, loadPodtenderImage } from '@podtender/sandbox';
import { expect } from 'vitest';
import { diskValues } from '../support/disk-release.ts';
import { cluster, nodeTest as test } from '../support/fixtures.ts';
import { helm, kubectl, succeeds } from '../support/helm.ts';
import { Migrations } from '../support/migrations.ts';
import { provideVolume, releaseFor, untilWell } from '../support/release.ts';
import { eventually } from '../support/test-env.ts';

/** The last release. */
const EARLIER = process.env.TEST_UPGRADE_FROM ?? 'ada28d6';
const PATIENCE_MS = 180_000;

/** Builds the earlier commit, loads its images with the tag `earlier`, and gives its chart. */
async function buildEarlier(onTestFinished) {
  const checkout = mkdtempSync(join(tmpdir(), 'podtender-earlier-'));
  onTestFinished(() => rmSync(checkout, { recursive: true }));
  await run(['sh', '-ec', 'git archive "$0" | tar -xC "$1"; cd "$1"; npm ci', EARLIER, checkout], { timeout: 500_000 });
  for (const load of [loadPodtenderImage, loadNodeImage]) await load(cluster.dir, join(checkout, 'dist'), 'earlier');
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
  return () =>
    succeeds(
      kubectl(
        'exec',
        '-n',
        testEnv.namespace,
        'writer',
        '--',
        'dd',
        'if=/dev/urandom',
        'of=/data/file',
        'count=99',
        'conv=fsync',
      ),
    );
}

/** V7: the earlier server keeps its volume, even under the strategy that a chart rendered with no cluster has. */
async function expectLastDrain(testEnv, release, stillWrites) {
  const daemonSet = `/apis/apps/v1/namespaces/${testEnv.ownNamespace}/daemonsets/podtender-disk-server`;
  const servers = async () =>
    (
      await testEnv.api(
        'GET',
        `/api/v1/namespaces/${testEnv.ownNamespace}/pods?labelSelector=app.kubernetes.io/component=disk-server`,
      )
    ).items;
  const isEarlier = ({ spec }) => spec.containers[0].image.endsWith(':earlier');
  const setStrategy = (updateStrategy) =>
    testEnv.api('PATCH', `${daemonSet}?fieldManager=helm`, { spec: { updateStrategy } });
  expect((await servers()).map(isEarlier)).toEqual([true]);
  await stillWrites();
  await setStrategy({ type: 'RollingUpdate', rollingUpdate: { maxSurge: '10%', maxUnavailable: 0 } });
  await eventually('the next server to ask for a drain', async () => {
    const next = (await servers()).find((pod) => !isEarlier(pod));
    return (await kubectl('logs', ...release.inside, next.metadata.name)).stdout.includes('drain the node');
  });
  await stillWrites();
  await succeeds(kubectl('delete', 'pod', 'writer', '-n', testEnv.namespace));
  await eventually('the earlier server to go', async () => !(await servers()).some(isEarlier));
}

test(
  'the last release is upgraded to either mode and rolled back while Jobs finish, and keeps all that it had stored',
  { timeout: 1_500_000 },
  async ({ testEnv, azurite, onTestFinished }) => {
    const earlierChart = await buildEarlier(onTestFinished);
    // The shared cluster has today's CRD, which the earlier chart would leave alone.
    await succeeds(kubectl('delete', 'crd', 'migrators.migrations.coderanger.net'));
    const release = await releaseFor(testEnv, onTestFinished);
    const values = {
      namespaces: [testEnv.namespace],
      nats: { persistence: await provideVolume(testEnv) },
      // The disk-server stays as it is until its pod is deleted, so the new attacher meets the earlier one.
      ...(await diskValues(testEnv, azurite, onTestFinished)),
    };
    await release.apply({ ...values, image: { tag: 'earlier' }, nodeImage: { tag: 'earlier' } }, earlierChart);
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
    const crdWarning = async () => (await release.cli('migrations', '-n', testEnv.namespace)).stderr;
    // P11: that release's CRD drops `post`.
    expect(await crdWarning()).toContain('the CRD of Migrators needs updating');

    const expectWhole = async (deployments, tag) => {
      const { items } = await testEnv.api('GET', `/apis/apps/v1/namespaces/${testEnv.ownNamespace}/deployments`);
      expect(items.map(({ spec }) => spec.template.spec.containers[0].image)).toEqual(
        Array(deployments).fill(expect.stringMatching(tag)),
      );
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
    // Helm 4's own way would wait for the disk-server's pod to be replaced.
    const wait = (await succeeds(helm('version', '--short'))).startsWith('v3') ? '--wait' : '--wait=legacy';
    const upgradeTo = async (mode) => {
      await release.underLoad(() => release.apply({ ...values, mode }, 'deploy/chart', wait));
      await expectWhole(mode === 'compact' ? 1 : 7, /:\d/);
      expect(await untilWell(release)).toMatch(/disk-server +1\/1/);
    };

    const stillWrites = await startWriter(testEnv);
    await upgradeTo('separate');
    expect(await crdWarning()).toBe('');
    await expectLastDrain(testEnv, release, stillWrites);
    await upgradeTo('compact');
    await release.underLoad(() =>
      succeeds(helm('rollback', 'podtender', '1', ...release.inside, wait, '--timeout=5m')),
    );
    // The earlier chart has no holder, and never replaces a server's pod by itself.
    await succeeds(kubectl('delete', 'pod', ...release.inside, '-l', 'app.kubernetes.io/component=disk-server'));
    await expectWhole(7, /:earlier/);
    await upgradeTo('compact');
    await upgradeTo('separate');
  },
);
