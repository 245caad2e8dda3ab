// Run from disk.full.test.ts, in turn with its test, since a node can have only one release with disks.
import { readFileSync } from 'node:fs';
import { diskSas } from '@podtender/azure-disks';
import { diskUri, parseDiskUri } from '@podtender/disks';
import { DATABASE_IMAGES, DEMO_IMAGE } from '@podtender/manifests';
import { loadDatabaseImages, loadNodeImage } from '@podtender/sandbox';
import { expect } from 'vitest';
import { nodeTest as test } from '../integration/attach/support/fixtures.ts';
import { BLOCK, processesNaming } from '../integration/attach/support/machine.ts';
import { CHECK } from '../integration/attach/support/survival.ts';
import { diskValues } from '../support/disk-release.ts';
import { cluster } from '../support/fixtures.ts';
import { helm, kubectl, succeeds } from '../support/helm.ts';
import { only, releaseFor } from '../support/release.ts';
import { eventually } from '../support/test-env.ts';

const until = (what, probe) => eventually(what, probe, 240_000);

/** Installs the disk services, and a StatefulSet `db` of one pod with a disk at /data. */
async function install({ testEnv, azurite, onTestFinished }, container) {
  const { namespace } = testEnv;
  const release = await releaseFor(testEnv, onTestFinished);
  const values = {
    ...only('watcher'),
    watcher: { replicas: 1 },
    namespaces: [namespace],
    ...(await diskValues(testEnv, azurite, onTestFinished)),
  };
  await release.apply(values);
  const labels = { app: 'db' };
  const claim = {
    storageClassName: namespace,
    accessModes: ['ReadWriteOnce'],
    resources: { requests: { storage: '1Gi' } },
  };
  const containers = [{ name: 'db', volumeMounts: [{ name: 'data', mountPath: '/data' }], ...container }];
  const securityContext = { runAsUser: 999, fsGroup: 999 };
  await testEnv.api('POST', `/apis/apps/v1/namespaces/${namespace}/statefulsets`, {
    metadata: { name: 'db' },
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { terminationGracePeriodSeconds: 10, securityContext, containers } },
      volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: claim }],
    },
  });
  const inside = ['--namespace', namespace];
  const sh = async (script) => (await succeeds(kubectl('exec', ...inside, 'db-0', '--', 'sh', '-ec', script))).trim();
  onTestFinished(async ({ task }) => {
    if (task.result?.state === 'fail') console.error((await kubectl('logs', ...inside, 'db-0')).stdout);
    await kubectl('delete', 'statefulset/db', 'pvc/data-db-0', ...inside, '--cascade=foreground');
  });
  await until('the pod', () => sh('echo running'));
  return { release, values, sh, inside, claimPath: `/api/v1/namespaces/${namespace}/persistentvolumeclaims/data-db-0` };
}

test(
  'PostgreSQL under pgbench notices neither ten kills of the disk-server nor its upgrade',
  { timeout: 1_200_000 },
  async ({ testEnv, azurite, makeMachine, onTestFinished }) => {
    await Promise.all([
      loadDatabaseImages(cluster.dir, testEnv.workDir.programs),
      loadNodeImage(cluster.dir, 'dist', 'next'),
    ]);
    const command = [
      'sh',
      '-ec',
      'initdb --data-checksums -A trust -U postgres /data/pg; exec postgres -D /data/pg -k "" -c shared_buffers=1MB',
    ];
    const env = [{ name: 'PGHOST', value: '127.0.0.1' }];
    const { release, values, sh, inside, claimPath } = await install(
      { testEnv, azurite, onTestFinished },
      { image: DATABASE_IMAGES.postgres, command, env },
    );
    const transactions = async () => Number(await sh('psql -Atc "select count(*) from pgbench_history"'));
    const ownPods = async (component) =>
      (
        await testEnv.api(
          'GET',
          `/api/v1/namespaces/${testEnv.ownNamespace}/pods?labelSelector=app.kubernetes.io/component=${component}`,
        )
      ).items;
    const untilMore = async () => {
      const before = await transactions();
      await until('more transactions', async () => (await transactions()) > before + 50);
    };
    await eventually('PostgreSQL', () => sh('psql -c "select 1"'));
    await sh('pgbench -iq -s 2 2>&1');
    const [holder] = await ownPods('disk-holder');
    await sh(
      '(until [ -e /dev/shm/stop ]; do pgbench -n -c 4 -T 5 || echo BROKEN; done; touch /dev/shm/stopped) >/dev/shm/said 2>&1 &',
    );

    for (let kills = 0; kills < 10; kills++) {
      await untilMore();
      const [{ metadata }] = await ownPods('disk-server');
      const [pid] = processesNaming('disk-server').filter((each) =>
        readFileSync(`/proc/${each}/mountinfo`, 'utf8').includes(metadata.uid),
      );
      process.kill(Number(pid), 'SIGKILL');
      // The kubelet restarts a container at once the first time, and then waits for up to five minutes.
      if (kills % 2 === 1) await succeeds(kubectl('delete', 'pod', ...release.inside, metadata.name));
    }
    await untilMore();
    await release.apply({ ...values, nodeImage: { tag: 'next' } });
    await until('the last server to go', async () =>
      (await ownPods('disk-server')).every(({ spec }) => spec.containers[0].image.endsWith(':next')),
    );
    await untilMore();

    await sh('touch /dev/shm/stop');
    const said = await until('pgbench to end', () => sh('ls /dev/shm/stopped && cat /dev/shm/said'));
    expect(said).not.toMatch(/BROKEN|error|failed transactions: [1-9]/);
    const processed = [...said.matchAll(/actually processed: (\d+)/g)].reduce(
      (sum, [, count]) => sum + Number(count),
      0,
    );
    expect(await transactions()).toBe(processed);
    expect(await sh('pg_amcheck --install-missing --heapallindexed --parent-check postgres')).toBe('');
    const restartsOf = ({ status }) => status.containerStatuses[0].restartCount;
    expect([await testEnv.getPod('db-0'), ...(await ownPods('disk-holder'))].map(restartsOf)).toEqual([0, 0]);
    expect((await ownPods('disk-holder'))[0].metadata.uid).toBe(holder.metadata.uid);
    await succeeds(release.cli('check'));

    const { volumeName } = (await testEnv.api('GET', claimPath)).spec;
    const address = parseDiskUri(
      (await testEnv.api('GET', `/api/v1/persistentvolumes/${volumeName}`)).spec.csi.volumeHandle,
    );
    await succeeds(kubectl('delete', 'statefulset', 'db', ...inside, '--cascade=foreground'));
    const sasToken = diskSas(address, azurite.key, new Date(Date.now() + 3_600_000));
    const machine = await makeMachine('a').start();
    const raw = machine.volume(
      { name: volumeName, uri: diskUri({ ...address, endpoint: azurite.endpoint() }), sasToken },
      BLOCK,
    );
    await machine.sh(CHECK.ext4, await until('the disk to be free', () => raw.up()));
    await raw.down();
  },
);

test(
  "a StatefulSet's claim is enlarged and its pod deleted at once, and the next pod starts with the new size, ten times of ten",
  { timeout: 1_200_000 },
  async ({ testEnv, azurite, onTestFinished }) => {
    const command = ['sh', '-ec', 'stat -f -c "%b * %S" /data >/dev/shm/size; trap exit TERM; sleep 3600 & wait'];
    const { sh, inside, claimPath } = await install(
      { testEnv, azurite, onTestFinished },
      { image: DEMO_IMAGE, command },
    );
    const kept = await sh('head -c 1000000 /dev/urandom | tee /data/file | sha256sum');
    for (let gib = 2; gib <= 11; gib++) {
      await testEnv.api('PATCH', claimPath, { spec: { resources: { requests: { storage: `${gib}Gi` } } } });
      await succeeds(kubectl('delete', 'pod', 'db-0', ...inside));
      const bytes = await until('the next pod', () => sh('test -s /dev/shm/size; echo $(($(cat /dev/shm/size)))'));
      expect(Number(bytes) / 2 ** 30).toBeGreaterThan(gib - 0.5);
    }
    expect(await sh('sha256sum </data/file')).toBe(kept);
    await until(
      'the claim to show it',
      async () => (await testEnv.api('GET', claimPath)).status.capacity.storage === '11Gi',
    );
  },
);

test(
  'Helm does not uninstall podtender, switch its disks off or move them off a node while one is mounted',
  { timeout: 900_000 },
  async ({ testEnv, azurite, onTestFinished }) => {
    const command = ['sh', '-ec', 'trap exit TERM; sleep 3600 & wait'];
    const { release, values, sh, inside } = await install(
      { testEnv, azurite, onTestFinished },
      { image: DEMO_IMAGE, command },
    );
    const refusal = new RegExp(`would break the mounted disks of ${testEnv.namespace}/db-0 on sandbox[^]*--no-hooks`);
    const logOf = (job) => succeeds(kubectl('logs', ...release.inside, `job/podtender-${job}`));
    const said = () => logOf('disks-check');
    const placed = (placement) => ({ ...values, diskServer: { ...values.diskServer, ...placement } });
    const off = { ...values, diskAttacher: { enabled: false }, diskServer: { enabled: false } };
    for (const breaking of [off, placed({ nodeSelector: { pool: 'other' } })]) {
      await expect(release.apply(breaking)).rejects.toThrow(/pre-upgrade/);
      expect(await logOf('disks-upgrade-check')).toMatch(refusal);
    }
    await release.apply(placed({ tolerations: [] }), 'deploy/chart', '--wait=legacy');
    expect((await helm('uninstall', 'podtender', ...release.inside)).code).toBe(1);
    expect(await said()).toMatch(refusal);
    await succeeds(helm(...(await said()).match(/helm (rollback .*)/)[1].split(' ')));
    expect(await sh('echo kept >/data/file; sync /data/file; cat /data/file')).toBe('kept');

    await succeeds(kubectl('delete', 'statefulset/db', 'pvc/data-db-0', ...inside, '--cascade=foreground'));
    await succeeds(helm('uninstall', 'podtender', ...release.inside, '--wait'));
    expect(await succeeds(kubectl('get', 'clusterroles', '-o', 'name'))).not.toContain(testEnv.ownNamespace);
  },
);
