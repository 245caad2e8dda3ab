// What docs/operations/supported.md promises: each Kubernetes with each Helm, through the commands that a user runs.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { exampleManifest } from '@podtender/manifests';
import { loadChartImages, openWorkDir, reachHost, startCluster } from '@podtender/sandbox';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { startRegistry, withNode } from '../support/registry.ts';
import { eventually, execute, PODTENDER } from '../support/test-env.ts';
import {
  cacheWith,
  HELM_VERSIONS,
  helmOfVersion,
  KUBERNETES_VERSIONS,
  kubernetesOfVersion,
  podtenderAt,
} from '../support/versions.ts';

const LAST_RELEASE = 'f9db9d9';
const timeout = 1_200_000;
/** One pod runs the same services as the default nine, and starts much sooner. */
const SMALL = '--set=mode=compact,compact.resources.requests.cpu=1m,nats.resources.requests.cpu=1m';

async function output(program, args, env) {
  const { code, stdout, stderr } = await execute(program, args, { env, timeout: 600_000 });
  if (code !== 0) throw new Error(`${program} ${args.join(' ')}: exit ${code}\n${stderr}${stdout}`);
  return stdout;
}

describe.for(KUBERNETES_VERSIONS)('Kubernetes %s', (kubernetes) => {
  let workDir, cluster, registry, bridge, firstInstall;
  const kubectl = (...args) =>
    output(workDir.programs.path('kubectl'), args, {
      KUBECONFIG: cluster.kubeconfig,
      KUBECACHEDIR: workDir.data('kubectl'),
    });
  const get = async (...args) => JSON.parse(await kubectl('get', '-o', 'json', ...args));

  beforeAll(async () => {
    vi.stubEnv('PODTENDER_CACHE_DIR', await cacheWith(await kubernetesOfVersion(kubernetes)));
    workDir = openWorkDir(mkdtempSync(join(tmpdir(), 'podtender-versions-')));
    cluster = await startCluster(workDir, 'required');
    registry = await startRegistry(workDir);
    bridge = await reachHost(workDir.processes, workDir.dir, registry.port);
    const platform = `linux/${process.arch === 'x64' ? 'amd64' : process.arch}`;
    const [base, values] = await Promise.all([
      registry.push('node:local', withNode, { platforms: [platform] }),
      loadChartImages(workDir.dir, 'dist', { nodeImage: false }),
    ]);
    firstInstall = ['install', `--registry=${registry.host}`, `--base=${base}`, `--platform=${platform}`];
    firstInstall.push('-f', values, SMALL);
  }, timeout);

  afterAll(async () => {
    vi.unstubAllEnvs();
    bridge?.close();
    cluster?.kube.close();
    if (!workDir) return;
    await workDir.processes.close();
    rmSync(workDir.dir, { recursive: true, force: true });
  }, timeout);

  async function expectMigration(podtender, namespace) {
    const example = workDir.write('migration.yaml', exampleManifest('migration', true));
    await kubectl('apply', '-n', namespace, '-f', example);
    await podtender('wait', '-n', namespace, 'deployment/web', '--timeout=5m');
    await kubectl('wait', '-n', namespace, '--for=condition=Ready', 'migrator/db', '--timeout=2m');
    const { status } = await get('-n', namespace, 'migrator/db');
    expect(status.history.map(({ result }) => result)).toEqual(['Succeeded']);
    const { items } = await get('-n', namespace, 'pods', '-l', 'app=web', '--field-selector=status.phase=Running');
    // A pod that is made after the migration gets no waiter.
    const waiters = items.flatMap((pod) => pod.status.initContainerStatuses ?? []);
    expect(new Set(waiters.map(({ state }) => state.terminated.exitCode))).toEqual(new Set([0]));
  }

  async function expectSidecarStop(podtender, namespace) {
    const example = workDir.write('job.yaml', exampleManifest('fuse-job', true));
    const job = (await kubectl('apply', '-n', namespace, '-f', example, '-o', 'name')).trim();
    await kubectl('wait', '-n', namespace, '--for=condition=Complete', job, '--timeout=5m');
    await eventually('the event of the stop', async () =>
      (await podtender('events', '-n', namespace)).includes('sidecar.stopped'),
    );
  }

  test.for(HELM_VERSIONS)(
    'with Helm %s, podtender is installed, is upgraded from the last release, migrates and stops a sidecar',
    { timeout },
    async (helmVersion, { onTestFailed }) => {
      const [helm, earlier] = await Promise.all([helmOfVersion(helmVersion), podtenderAt(LAST_RELEASE)]);
      const env = {
        ...registry.env,
        KUBECONFIG: cluster.kubeconfig,
        KUBECACHEDIR: workDir.data('kubectl'),
        PATH: dirname(helm) + delimiter + process.env.PATH,
      };
      const podtender = (...args) => output(process.execPath, [PODTENDER, ...args], env);
      const checks = async (...args) => {
        const { items } = JSON.parse(await podtender('check', '-o', 'json', ...args));
        expect(items.filter(({ status }) => status !== 'passed')).toEqual([]);
        return Object.fromEntries(items.map(({ name, message }) => [name, message]));
      };
      const major = helmVersion[0];
      const [fresh, upgraded, application] = ['fresh', 'upgraded', 'application'].map((name) => `${name}-${major}`);
      const remove = async (namespace) => {
        await output(helm, ['uninstall', 'podtender', '-n', namespace], env);
        await kubectl('delete', 'crd', 'migrators.migrations.coderanger.net');
      };
      onTestFailed(async () => console.error(await kubectl('get', 'pods,events', '-A')));

      await podtender(...firstInstall, '-n', fresh);
      expect(await checks()).toMatchObject({ webhook: expect.stringContaining('reaches it') });
      const ran = await checks('--pre');
      const [node] = (await get('nodes')).items;
      expect([ran.version, node.status.nodeInfo.kubeletVersion]).toEqual([
        `Kubernetes v${kubernetes}`,
        `v${kubernetes}`,
      ]);
      // conda-forge's Helm 3.14.4 calls itself v3.14.
      expect([`Helm v${helmVersion}`, `Helm v${helmVersion.replace(/\.\d+$/, '')}`]).toContain(ran.helm);
      await remove(fresh);

      // That release prefers the cache's Helm to the one on PATH.
      const cache = { PODTENDER_CACHE_DIR: await cacheWith(dirname(helm)) };
      await output(process.execPath, [earlier, ...firstInstall, '-n', upgraded], { ...env, ...cache });
      const services = ['-n', upgraded, 'deployment/podtender-compact'];
      const before = await get(...services, '--show-managed-fields');
      const { operation } = before.metadata.managedFields.find(({ manager }) => manager === 'helm');
      expect(operation).toBe(major === '3' ? 'Update' : 'Apply');
      // Helm 4's server-side apply would refuse to set the field back.
      await kubectl('scale', ...services, '--replicas=0');

      await podtender('install');
      const { spec } = await get(...services);
      expect(spec.replicas).toBe(before.spec.replicas);
      expect(spec.template.spec.containers[0].image).not.toBe(before.spec.template.spec.containers[0].image);
      await checks();

      await kubectl('create', 'namespace', application);
      await eventually('its account', () => get('-n', application, 'serviceaccount/default'));
      await Promise.all([expectMigration(podtender, application), expectSidecarStop(podtender, application)]);
      await expect(remove(upgraded), 'while there is a Migrator').rejects.toThrow('uninstall-check');
      await kubectl('delete', 'migrator', 'db', '-n', application);
      await kubectl('delete', 'namespace', application, '--wait=false');
      await remove(upgraded);
    },
  );
});
