import { diskSas, serviceWithKey } from '@podtender/azure-disks';
import { SAS_TOKEN_KEY } from '@podtender/contracts';
import { parseDiskUri } from '@podtender/disks';
import { DEMO_IMAGE } from '@podtender/manifests';
import { expect } from 'vitest';
import { nodeTest } from '../integration/attach/support/fixtures.ts';
import { loopDevicesOf, processesNaming } from '../integration/attach/support/machine.ts';
import { diskValues } from '../support/disk-release.ts';
import { kubectl, succeeds } from '../support/helm.ts';
import { only, releaseFor } from '../support/release.ts';
import { eventually } from '../support/test-env.ts';
import './disk-survival.ts';

const PATIENCE_MS = 240_000;

async function install(testEnv, azurite, onTestFinished) {
  const release = await releaseFor(testEnv, onTestFinished);
  await release.apply({
    ...only('watcher'),
    watcher: { replicas: 1 },
    namespaces: [testEnv.namespace],
    ...(await diskValues(testEnv, azurite, onTestFinished)),
  });
  return release;
}

/** It has the claim `files` as a folder and `raw` as a device, and sleeps until it is given something to do. */
function userPod(name) {
  const volumes = ['files', 'raw'].map((claimName) => ({ name: claimName, persistentVolumeClaim: { claimName } }));
  const container = {
    name: 'app',
    image: DEMO_IMAGE,
    command: ['sleep', '3600'],
    volumeMounts: [{ name: 'files', mountPath: '/data' }],
    volumeDevices: [{ name: 'raw', devicePath: '/dev/disk' }],
  };
  const spec = {
    terminationGracePeriodSeconds: 1,
    securityContext: { fsGroup: 2000 },
    containers: [container],
    volumes,
  };
  return { metadata: { name }, spec };
}

nodeTest(
  'on a real kubelet, data outlives its pod and the attacher, the claim grows, and nothing is left',
  { timeout: 900_000 },
  async ({ testEnv, azurite, onTestFinished }) => {
    const release = await install(testEnv, azurite, onTestFinished);
    const inside = ['--namespace', testEnv.namespace];
    onTestFinished(async ({ task }) => {
      if (task.result?.state === 'fail') console.error((await kubectl('get', 'pods,pvc,events', ...inside)).stdout);
    });
    const claims = `/api/v1/namespaces/${testEnv.namespace}/persistentvolumeclaims`;
    const until = (what, probe) => eventually(what, probe, PATIENCE_MS);
    const sh = async (pod, script) =>
      (await succeeds(kubectl('exec', ...inside, pod, '--', 'sh', '-ec', script))).trim();
    const runPod = async (name) => {
      await testEnv.api('POST', testEnv.pods, userPod(name));
      await until(`${name} to run`, async () => (await testEnv.getPod(name)).status.phase === 'Running');
    };
    const ownPod = async (component) => {
      const selector = `labelSelector=app.kubernetes.io/component=${component}`;
      return (await testEnv.api('GET', `/api/v1/namespaces/${testEnv.ownNamespace}/pods?${selector}`)).items[0];
    };

    const disks = [];
    for (const [name, volumeMode] of Object.entries({ files: 'Filesystem', raw: 'Block' })) {
      const resources = { requests: { storage: '1Gi' } };
      const spec = { storageClassName: testEnv.namespace, accessModes: ['ReadWriteOnce'], volumeMode, resources };
      await testEnv.api('POST', claims, { metadata: { name }, spec });
      const volume = await until(
        'a volume',
        async () => (await testEnv.api('GET', `${claims}/${name}`)).spec.volumeName,
      );
      const { csi } = (await testEnv.api('GET', `/api/v1/persistentvolumes/${volume}`)).spec;
      const address = parseDiskUri(csi.volumeHandle);
      const container = serviceWithKey(azurite.endpoint(), azurite.key).getContainerClient(address.container);
      disks.push({ volume, csi, address, blob: container.getBlobClient(address.blob) });
    }
    await runPod('first');
    await sh('first', 'dd if=/dev/urandom bs=1M count=8 | tee /data/file >/dev/disk; chmod 600 /data/file');
    const CHECKSUMS = 'sha256sum </data/file; head -c 8388608 /dev/disk | sha256sum';
    const checksums = await sh('first', CHECKSUMS);
    expect(await sh('first', 'stat -c %g /data /data/file')).toBe('2000\n2000');
    for (const { volume, blob } of disks) {
      expect(await blob.getProperties()).toMatchObject({
        leaseState: 'leased',
        metadata: { podtendernode: 'sandbox' },
      });
      expect([loopDevicesOf(volume).length, processesNaming(volume).length]).not.toContain(0);
    }

    const write = 'dd if=/dev/urandom of=/data/busy bs=64k count=4 conv=fsync 2>/tmp/said || cat /tmp/said';
    const writing = sh('first', `until [ -e /tmp/stop ]; do ${write}; sleep 0.2; done`);
    await until('the writing to begin', () => sh('first', 'ls /data/busy'));
    const { name: oldAttacher } = (await ownPod('disk-attacher')).metadata;
    await succeeds(kubectl('delete', 'pod', ...release.inside, oldAttacher));
    await until('a new attacher', async () => (await ownPod('disk-attacher')).status.containerStatuses[0].ready);

    // The kubelet republishes about once a minute, and whenever the pod changes.
    for (const { csi, address } of disks) {
      const stringData = { [SAS_TOKEN_KEY]: diskSas(address, azurite.key, new Date(Date.now() + 1e9)) };
      const { namespace, name } = csi.nodePublishSecretRef;
      await testEnv.api('PATCH', `/api/v1/namespaces/${namespace}/secrets/${name}`, { stringData });
    }
    await testEnv.label('first', { touched: 'yes' });
    const serverLog = `/api/v1/namespaces/${testEnv.ownNamespace}/pods/${(await ownPod('disk-server')).metadata.name}/log`;
    await until('both disks to get their new SAS', async () => {
      const renewals = (await testEnv.kube.send({ path: serverLog }))
        .split('\n')
        .filter((line) => /a new SAS/.test(line));
      return disks.every(({ volume }) => renewals.join().includes(volume));
    });
    expect(await sh('first', 'touch /tmp/stop; stat -c %a /data/file'), 'fsGroup is not applied again').toBe('600');
    expect(await writing).toBe('');

    await testEnv.api('PATCH', `${claims}/files`, { spec: { resources: { requests: { storage: '2Gi' } } } });
    await succeeds(kubectl('delete', 'pod', ...inside, 'first'));
    await runPod('second');
    expect(await sh('second', CHECKSUMS)).toBe(checksums);
    expect(Number(await sh('second', 'echo $(($(stat -f -c "%b * %S" /data)))')) / 2 ** 30).toBeGreaterThan(1.8);
    await until(
      'the claim to show it',
      async () => (await testEnv.api('GET', `${claims}/files`)).status.capacity.storage === '2Gi',
    );
    expect(await until('the release to be well', () => succeeds(release.cli('status')))).toMatch(/disk-server +1\/1/);
    expect(await succeeds(release.cli('events', '--topic', 'attachment'))).toMatch(/formatted[^]*unstaged[^]*grown/);

    await succeeds(kubectl('delete', ...inside, 'pod/second', 'pvc/files', 'pvc/raw'));
    for (const { volume, blob } of disks) {
      await until('the blob to go', async () => !(await blob.exists()));
      expect([loopDevicesOf(volume), processesNaming(volume)]).toEqual([[], []]);
    }
    expect((await ownPod('disk-server')).status.containerStatuses[0].restartCount).toBe(0);
  },
);
