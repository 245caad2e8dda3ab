import { spawn } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { exampleManifest, SERVICE_NAMES } from '@podtender/manifests';
import { Programs } from '@podtender/programs';
import { freePort, loadChartImages } from '@podtender/sandbox';
import { parse } from 'yaml';
import { cluster } from './fixtures.ts';
import { helm, kubectl, scratchFile, succeeds } from './helm.ts';
import { eventually, podtender } from './test-env.ts';
import { valuesKeyOf } from './values-key.ts';

/** The first test to ask loads the chart's images, for every worker. */
export async function imageValues() {
  const folder = join(cluster.dir, 'chart-images');
  const isFirst = await mkdir(folder).then(
    () => true,
    () => false,
  );
  if (isFirst) writeFileSync(join(folder, 'values'), await loadChartImages(cluster.dir, 'dist', { nodeImage: false }));
  return eventually("the chart's images", () => readFileSync(join(folder, 'values'), 'utf8'), 180_000);
}

/** The node has two cores to share out, which the real requests would not leave to the Jobs. */
export const SMALL = { resources: { requests: { cpu: '1m' } } };

/** Values that switch off every service but these. */
export function only(...services) {
  return Object.fromEntries(SERVICE_NAMES.map((name) => [valuesKeyOf(name), { enabled: services.includes(name) }]));
}

export const untilWell = (release) => eventually('the release to be well', () => succeeds(release.cli('status')));

/** A volume for NATS, and the values that use it. */
export async function provideVolume(testEnv) {
  const path = join(cluster.dir, `volume-${testEnv.namespace}`);
  mkdirSync(path);
  const nodeAffinity = {
    required: { nodeSelectorTerms: [{ matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'Exists' }] }] },
  };
  const spec = {
    capacity: { storage: '2Gi' },
    accessModes: ['ReadWriteOnce'],
    storageClassName: testEnv.namespace,
    local: { path },
    nodeAffinity,
  };
  await testEnv.api('POST', '/api/v1/persistentvolumes', { metadata: { name: testEnv.namespace }, spec });
  return { enabled: true, storageClassName: testEnv.namespace };
}

/** A release in the test's own namespace, which enforces restricted Pod Security. */
export async function releaseFor(testEnv, onTestFinished) {
  const namespace = await testEnv.addNamespace(testEnv.ownNamespace);
  await testEnv.api('PATCH', `/api/v1/namespaces/${namespace}`, {
    metadata: { labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } },
  });
  const inside = ['--namespace', namespace];
  onTestFinished(async ({ task }) => {
    if (task.result?.state === 'fail') {
      console.error((await kubectl('get', 'pods,events', ...inside)).stdout);
      console.error(
        (await kubectl('logs', ...inside, '--prefix', '--tail=15', '-l', 'app.kubernetes.io/name=podtender')).stdout,
      );
    }
    await helm('uninstall', 'podtender', ...inside, '--ignore-not-found', '--no-hooks');
  });
  let jobs = 0;
  return {
    inside,
    async apply(values, chart = 'deploy/chart', wait = '--wait') {
      const known = parse(readFileSync(join(chart, 'values.yaml'), 'utf8'));
      const small = Object.fromEntries(
        [...SERVICE_NAMES, 'nats', 'compact']
          .map(valuesKeyOf)
          .filter((key) => key in known)
          .map((key) => [key, SMALL]),
      );
      const files = [await imageValues(), scratchFile(small), scratchFile(values)].flatMap((file) => [
        '--values',
        file,
      ]);
      return succeeds(helm('upgrade', '--install', 'podtender', chart, ...inside, ...files, wait, '--timeout=5m'));
    },
    cli: (...args) => podtender([...args, '--own-namespace', namespace], { KUBECONFIG: cluster.kubeconfig }),
    async passwords() {
      const secrets = (
        await testEnv.api(
          'GET',
          `/api/v1/namespaces/${namespace}/secrets?labelSelector=app.kubernetes.io/name=podtender`,
        )
      ).items;
      return Object.fromEntries(
        secrets
          .filter(({ metadata }) => !/-nats-(tls|ca)$/.test(metadata.name))
          .flatMap(({ data }) => Object.entries(data).map(([user, password]) => [user, atob(password)])),
      );
    },
    async finishJob() {
      const job = { ...parse(exampleManifest('fuse-job', true)), metadata: { name: `job-${++jobs}` } };
      const path = `/apis/batch/v1/namespaces/${testEnv.namespace}/jobs`;
      await testEnv.api('POST', path, job);
      await eventually(
        `${job.metadata.name} to complete`,
        async () => (await testEnv.api('GET', `${path}/${job.metadata.name}`)).status.completionTime,
        120_000,
      );
    },
    /** Finishes one Job after another for as long as `disruption` lasts, and gives how many. */
    async underLoad(disruption) {
      let over = false;
      let finished = 0;
      const load = async () => {
        for (; !over; finished++) await this.finishJob();
      };
      await Promise.all([load(), disruption().finally(() => (over = true))]);
      return finished;
    },

    async natsAuthority() {
      const { data } = await testEnv.api('GET', `/api/v1/namespaces/${namespace}/secrets/podtender-nats-ca`);
      return testEnv.workDir.write('nats-ca.crt', atob(data['ca.crt']));
    },

    async forwardNats() {
      const port = await freePort();
      const command = ['port-forward', ...inside, 'service/podtender-nats', `${port}:4222`];
      const forward = spawn(new Programs().path('kubectl'), command, { env: { KUBECONFIG: cluster.kubeconfig } });
      onTestFinished(() => void forward.kill());
      await new Promise((resolve) => forward.stdout.once('data', resolve));
      return `127.0.0.1:${port}`;
    },
  };
}
