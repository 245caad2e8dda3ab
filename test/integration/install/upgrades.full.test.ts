// What `install` refuses, and what it sets back. The control plane is the file's own, and its nodes are only objects.
import { delimiter, dirname, join } from 'node:path';
import { DISK_DRIVER, VERSION } from '@podtender/contracts';
import { Programs, run } from '@podtender/programs';
import { openWorkDir, startCluster } from '@podtender/sandbox';
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test } from 'vitest';
import { cluster as shared } from '../../support/fixtures.ts';
import { scratchFile, succeeds } from '../../support/helm.ts';
import { startRegistry, withNothing } from '../../support/registry.ts';
import { only } from '../../support/release.ts';
import { eventually, execute, podtender } from '../../support/test-env.ts';
import { HELM_VERSIONS, helmOfVersion, oldestHelm } from '../../support/versions.ts';

/** A release whose disk-server has no holder. */
const WITHOUT_HOLDER = 'ada28d6';
const workDir = openWorkDir(join(shared.dir, 'tests', 'upgrades'));
let cluster, registry, base;

const env = () => ({ ...registry.env, KUBECONFIG: cluster.kubeconfig, KUBECACHEDIR: workDir.data('cache') });
const tool =
  (name) =>
  (...args) =>
    succeeds(execute(new Programs().path(name), args, { env: env() }));
const [kubectl, helm] = [tool('kubectl'), tool('helm')];
const create = (kind, metadata, more) =>
  kubectl('create', '-f', scratchFile({ apiVersion: 'v1', kind, metadata, ...more }));
const get = async (...args) => JSON.parse(await kubectl('get', '-o', 'json', ...args));
const revisions = async (namespace) => JSON.parse(await helm('history', 'podtender', '-n', namespace, '-ojson')).length;
const withHelm = async (version) => ({ PATH: dirname(await helmOfVersion(version)) + delimiter + process.env.PATH });
const NO_VOLUME = { nats: { persistence: { enabled: false } } };
const DISKS = { ...only('watcher', 'recovery', 'disk-attacher', 'disk-server'), ...NO_VOLUME };

/** No pod starts here, so it gives up at once. */
function install(namespace, values, flags = ['--no-rollback', '--timeout=1s'], more = {}) {
  const image = [`--registry=${registry.host}`, `--base=${base}`];
  return podtender(['install', ...image, '-n', namespace, '-f', scratchFile(values), ...flags], { ...env(), ...more });
}

/** Puts a DaemonSet's pods on their nodes, as the scheduler would. */
async function schedule(namespace, component) {
  const pods = await eventually(
    `the pods of ${component}`,
    async () => {
      const { items } = await get('pods', '-n', namespace, '-l', `app.kubernetes.io/component=${component}`);
      return items.length === 2 && items;
    },
    170_000,
  );
  for (const { metadata, spec } of pods) {
    const [term] = spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms;
    const body = { metadata: { name: metadata.name }, target: { name: term.matchFields[0].values[0] } };
    await cluster.kube.send({
      method: 'POST',
      path: `/api/v1/namespaces/${namespace}/pods/${metadata.name}/binding`,
      body,
    });
  }
}

async function createUser(name, nodeName, volume, driver = DISK_DRIVER) {
  const claim = volume.ephemeral ? `${name}-data` : volume.persistentVolumeClaim.claimName;
  const spec = {
    capacity: { storage: '1Gi' },
    accessModes: ['ReadWriteOnce'],
    csi: { driver, volumeHandle: claim },
    claimRef: { namespace: 'default', name: claim },
  };
  await create('PersistentVolume', { generateName: 'disk-' }, { spec });
  const containers = [{ name: 'app', image: 'app' }];
  await create(
    'Pod',
    { name },
    { spec: { nodeName, containers, tolerations: [{ operator: 'Exists' }], volumes: [{ name: 'data', ...volume }] } },
  );
}
const claimed = (claimName) => ({ persistentVolumeClaim: { claimName } });

beforeAll(async () => {
  [cluster, registry] = await Promise.all([startCluster(workDir, 'none'), startRegistry(workDir)]);
  base = await registry.push('node:24', withNothing);
  for (const [name, os, arch] of [
    ['one', 'linux', 's390x'],
    ['two', 'linux', 'amd64'],
    ['three', 'windows', 'arm64'],
  ]) {
    await create('Node', { name, labels: { 'kubernetes.io/os': os, 'kubernetes.io/arch': arch, name } });
  }
});
afterEach(async () => {
  for (const { namespace } of JSON.parse(await helm('list', '-A', '-ojson')))
    await helm('uninstall', 'podtender', '-n', namespace, '--no-hooks');
  await kubectl('delete', 'pods', '--all', '--force');
});
afterAll(async () => {
  cluster.kube.close();
  await workDir.processes.close();
});

test('a Helm that is too old is refused, with the least version and the remedy', async () => {
  const { code, stderr } = await install('old', NO_VOLUME, [], await withHelm('3.9.0'));
  expect([code, stderr]).toEqual([1, expect.stringMatching(/is Helm v3\.9.*needs Helm 3\.14 or later\. Upgrade it/)]);
});

test('the oldest Helm has the flag that the docs advise for an upgrade', async () => {
  expect(await run([await oldestHelm(), 'upgrade', '--help'])).toContain('--reset-then-reuse-values');
});

test('a namespace that install has made is removed with the release that it takes back', async () => {
  expect((await install('brief', NO_VOLUME, ['--timeout=1s'])).stderr).toContain('Nothing is left installed');
  await eventually('the namespace to go', async () => !(await kubectl('get', 'namespaces')).includes('brief'));
});

test.for(HELM_VERSIONS)(
  'with Helm %s, fields that were set by hand are set back',
  { timeout: 400_000 },
  async (version) => {
    const [namespace, path] = [`edited-${version[0]}`, await withHelm(version)];
    const values = { ...only('watcher', 'recovery'), ...NO_VOLUME, watcher: { replicas: 1 } };
    const flags = ['-n', namespace, '-f', scratchFile(values), `--set=image.registry=${registry.host}`];
    const byHand = ['install', 'podtender', 'deploy/chart', '--create-namespace', ...flags];
    await succeeds(execute(await helmOfVersion(version), byHand, { env: env() }));
    const watcher = ['-n', namespace, 'deployment/podtender-watcher'];
    const read = async () => {
      const { spec } = await get(...watcher);
      return [spec.replicas, spec.template.spec.containers[0].image.startsWith(registry.host)];
    };
    const edit = async () => {
      await kubectl('scale', ...watcher, '--replicas=3');
      await kubectl('set', 'image', ...watcher, '*=other');
    };

    await edit();
    expect((await install(namespace, values, ['--timeout=1s'], path)).stderr).toMatch(
      /did not come up within 1s. The release is back as it was/,
    );
    await edit();
    await install(namespace, values, undefined, path);
    expect(await read()).toEqual([1, true]);

    // `check` advises this for a service that was scaled to zero, although no value has changed.
    await kubectl('scale', ...watcher, '--replicas=0');
    await install(namespace, values, undefined, path);
    expect(await read()).toEqual([1, true]);
  },
);

test.for(HELM_VERSIONS)('with Helm %s, the command that is advised for a pending release works', async (version) => {
  const [namespace, path] = [`pending-${version[0]}`, await withHelm(version)];
  const values = { ...only('watcher', 'recovery'), ...NO_VOLUME };
  await install(namespace, values, undefined, path);
  // A Helm that is killed while it waits leaves the release pending.
  const command = ['upgrade', 'podtender', 'deploy/chart', '-n', namespace, '--reuse-values', '--wait'];
  const waiting = workDir.processes.start('helm', [await helmOfVersion(version), ...command], { env: env() });
  await waiting.until('the upgrade to begin', async () => (await revisions(namespace)) === 2);
  await waiting.stop('SIGKILL');
  await kubectl('scale', '-n', namespace, 'deployment/podtender-watcher', '--replicas=3');
  const [, advice] = /is pending-upgrade.*run: (.*)/.exec((await install(namespace, values, undefined, path)).stderr);
  await succeeds(execute('sh', ['-c', advice], { env: { ...env(), ...path } }));
  expect(JSON.parse(await helm('status', 'podtender', '-n', namespace, '-ojson')).info.status).toBe('deployed');
});

test("the node image is to be built for the Linux nodes' platforms, and one for another platform is refused", async () => {
  const name = `podtender-node:${VERSION}`;
  const build = expect.stringMatching(/docker buildx build --platform linux\/amd64,linux\/s390x -f /);
  expect(await install('images', DISKS)).toMatchObject({ code: 1, stderr: build });
  await registry.push(name, withNothing, { platforms: ['linux/arm64'] });
  const { stderr } = await install('images', DISKS);
  expect([stderr, stderr]).toEqual([build, expect.stringContaining('is built for linux/arm64, and does not run on')]);
  await registry.push(name, withNothing, { platforms: ['linux/amd64'] });
  expect((await install('images', DISKS)).stderr).toMatch(/note: .* the linux\/s390x nodes[^]*installing the release/);
});

test('a disk-server with no holder is not upgraded while its node has a mounted disk', async () => {
  await registry.push(`podtender-node:${VERSION}`, withNothing);
  const checkout = workDir.data('earlier');
  await run(['sh', '-ec', 'mkdir "$1"; git archive "$0" deploy/chart | tar -xC "$1"', WITHOUT_HOLDER, checkout]);
  const on = 'diskAttacher.enabled=true,diskServer.enabled=true';
  await helm(
    'install',
    'podtender',
    join(checkout, 'deploy/chart'),
    '-n',
    'first',
    '--create-namespace',
    `--set=${on}`,
  );
  await schedule('first', 'disk-server');
  const volumeClaimTemplate = { spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } } };
  await createUser('database', 'one', claimed('database'));
  await createUser('scratch', 'two', { ephemeral: { volumeClaimTemplate } });
  await createUser('foreign', 'two', claimed('foreign'), 'disks.example.com');
  await createUser('finished', 'two', claimed('finished'));
  await kubectl('patch', 'pod/finished', '--subresource=status', '-p', '{"status":{"phase":"Succeeded"}}');

  const refused = await install('first', DISKS);
  expect(refused).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(
      /FAILED +disks .*has no disk-holder.* disks of default\/database on one and default\/scratch on two\n +Stop those pods/,
    ),
    stderr: expect.stringContaining('nothing was pushed or installed'),
  });
  expect(await revisions('first')).toBe(1);

  await kubectl('delete', 'pod/database', 'pod/scratch', '--force');
  expect((await install('first', DISKS)).stderr).toContain('upgrading the release');
  expect(await revisions('first')).toBe(2);
});

test('with holders, an upgrade goes ahead under mounted disks unless it takes the holder off their node', async () => {
  await registry.push(`podtender-node:${VERSION}`, withNothing);
  await install('held', DISKS);
  for (const component of ['disk-server', 'disk-holder']) await schedule('held', component);
  await createUser('database', 'one', claimed('database'));
  const check = async (values) => {
    const { stdout } = await podtender(['check', '--pre', '-o', 'json', '-f', scratchFile(values)], env());
    return JSON.parse(stdout).items.find(({ name }) => name === 'disks');
  };
  const refusal = { status: 'failed', message: expect.stringMatching(/remove the disk-holder.*database on one$/) };
  expect(await check({ diskServer: { nodeSelector: { name: 'one' } } })).toMatchObject({ status: 'passed' });
  expect(await check({ diskServer: { nodeSelector: { name: 'two' } } })).toMatchObject(refusal);
  expect(await check(only('watcher', 'recovery'))).toMatchObject(refusal);
  const nodeSelectorTerms = [{ matchExpressions: [{ key: 'name', operator: 'NotIn', values: ['one'] }] }];
  const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } };
  expect(await check({ diskServer: { affinity } })).toMatchObject(refusal);
  expect(await check({ diskServer: { tolerations: [] } })).toMatchObject({ status: 'passed' });
  await kubectl('taint', 'node', 'one', 'pool=disks:NoExecute');
  onTestFinished(() => kubectl('taint', 'node', 'one', 'pool-'));
  expect(await check({ diskServer: { tolerations: [] } })).toMatchObject(refusal);
});

test('a failed install is not taken back once a disk is mounted through it', async () => {
  await registry.push(`podtender-node:${VERSION}`, withNothing);
  await createUser('database', 'one', claimed('database'));
  const [{ stderr }] = await Promise.all([install('late', DISKS, ['--timeout=20s']), schedule('late', 'disk-holder')]);
  expect(stderr).toContain('would break the mounted disks of default/database on one. The release is left as it is');
  expect(await revisions('late')).toBe(1);
});
