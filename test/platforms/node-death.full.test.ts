// PostgreSQL on a podtender disk, when its node dies under writes.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { sleep } from '@podtender/async';
import { serviceWithKey } from '@podtender/azure-disks';
import { DATABASE_IMAGES } from '@podtender/manifests';
import { run } from '@podtender/programs';
import {
  apply,
  Azurite,
  loadChartImages,
  loadDatabaseImages,
  NODE_ADDRESS,
  openWorkDir,
  reachHost,
  startCluster,
  whyNoNode,
} from '@podtender/sandbox';
import { expect, test } from 'vitest';
import { eventually, podtender } from '../support/test-env.ts';

const timeout = 900_000;
const until = (what, probe) => eventually(what, probe, 300_000);
const [FIRST, SECOND] = ['sandbox', 'sandbox-2'];

const START =
  '[ -e /data/pg/PG_VERSION ] || initdb --data-checksums -A trust -U postgres /data/pg; chmod 700 /data/pg; exec postgres -D /data/pg -k "" -h "*"';
const DATABASE = {
  apiVersion: 'apps/v1',
  kind: 'StatefulSet',
  metadata: { name: 'db', namespace: 'default' },
  spec: {
    selector: { matchLabels: { app: 'db' } },
    template: {
      metadata: { labels: { app: 'db' } },
      spec: {
        securityContext: { runAsUser: 999, fsGroup: 999 },
        containers: [
          {
            name: 'db',
            image: DATABASE_IMAGES.postgres,
            command: ['sh', '-ec', START],
            env: [{ name: 'PGHOST', value: '127.0.0.1' }],
            volumeMounts: [{ name: 'data', mountPath: '/data' }],
          },
        ],
      },
    },
    volumeClaimTemplates: [
      {
        metadata: { name: 'data' },
        spec: { storageClassName: 'blob', accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
      },
    ],
  },
};

test.skipIf(!process.env.CI && whyNoNode(tmpdir()) !== undefined)(
  'PostgreSQL moves off a dead node with every committed row, and that node changes nothing when it returns',
  { timeout: 2 * timeout },
  async ({ onTestFinished }) => {
    const workDir = openWorkDir(mkdtempSync(join(tmpdir(), 'podtender-nodes-')));
    onTestFinished(async () => {
      await workDir.processes.close();
      rmSync(workDir.dir, { recursive: true, force: true });
    }, timeout);
    const cluster = await startCluster(workDir, 'required', { nodes: 2 });
    const azurite = await Azurite.start(workDir);
    const bridge = await reachHost(workDir.processes, workDir.dir, azurite.port);
    onTestFinished(() => void (bridge.close(), cluster.kube.close()));
    await workDir.programs.ensure(['helm']);
    const env = { KUBECONFIG: cluster.kubeconfig, HOME: workDir.dir };
    const tool = async (name, ...args) => (await run([workDir.programs.path(name), ...args], { env, timeout })).trim();
    const kubectl = (...args) => tool('kubectl', ...args);
    const sh = (script) => kubectl('exec', 'db-0', '--', 'sh', '-ec', script);
    const sql = (query) => sh(`psql -U postgres -Atc "${query}"`);

    const [images] = await Promise.all([
      loadChartImages(workDir.dir, 'dist'),
      loadDatabaseImages(workDir.dir, workDir.programs),
    ]);
    await kubectl('create', 'namespace', 'podtender');
    await kubectl(
      'create',
      'secret',
      'generic',
      'account',
      '-n',
      'podtender',
      `--from-literal=connectionString=${azurite.connectionString({ host: NODE_ADDRESS })}`,
    );
    const [on, off] = [{ enabled: true }, { enabled: false }];
    const values = workDir.write('values.json', {
      ...{ mode: 'compact', diskAttacher: on, diskServer: on, injector: off, migrationRunner: off },
      diskProvisioner: { ...on, azure: { existingSecret: 'account' }, storageClasses: [{ name: 'blob' }] },
    });
    await kubectl('cordon', SECOND);
    await tool(
      'helm',
      'install',
      'podtender',
      'deploy/chart',
      '-n',
      'podtender',
      '-f',
      images,
      '-f',
      values,
      '--wait',
      '--timeout=8m',
    );
    await kubectl('uncordon', SECOND);
    await kubectl('cordon', FIRST);
    await apply(cluster.kube, DATABASE);
    await until('PostgreSQL', () => sql('create table if not exists rows (n int primary key)'));
    await kubectl('uncordon', FIRST);

    // Each number is printed once its row has been committed.
    const script =
      'n=0; while n=$((n + 1)); do psql -U postgres -qc "insert into rows values ($n)"; echo "committed $n"; done';
    const writer = workDir.processes.start(
      'writer',
      [workDir.programs.path('kubectl'), 'exec', 'db-0', '--', 'sh', '-ec', script],
      { env },
    );
    const committed = () => writer.log().match(/^committed \d+$/gm)?.length ?? 0;
    await until('200 rows', () => committed() >= 200);
    await cluster.secondNode.kill();

    const command = await until('explain to name the taint', async () => {
      await sleep(2000);
      return /^ +kubectl (taint .*)/m.exec((await podtender(['explain', 'sts/db'], env)).stdout)?.[1];
    });
    expect(command).toBe(`taint node ${SECOND} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute`);
    await kubectl(...command.split(' '));
    const taintedAt = Date.now();
    await until(
      'the pod to move',
      async () => (await kubectl('get', 'pod', 'db-0', '-o', 'jsonpath={.spec.nodeName}')) === FIRST,
    );
    const kept = await until('PostgreSQL to serve', () => sql(`select count(*) from rows where n <= ${committed()}`));
    console.log(
      `PostgreSQL served ${Math.round((Date.now() - taintedAt) / 1000)} s after the taint, with ${kept} committed rows`,
    );
    expect(Number(kept)).toBe(committed());
    expect(await sh('pg_amcheck -U postgres --install-missing --heapallindexed postgres')).toBe('');

    await kubectl('scale', 'sts/db', '--replicas=0');
    const name = `${await kubectl('get', 'pvc', 'data-db-0', '-o', 'jsonpath={.spec.volumeName}')}.vhd`;
    const blob = serviceWithKey(azurite.endpoint(), azurite.key).getContainerClient('vhds').getPageBlobClient(name);
    const state = async () => {
      const { etag, leaseState, blobSequenceNumber, metadata } = await blob.getProperties();
      return { etag, leaseState, blobSequenceNumber, metadata };
    };
    await until('the disk to be free', async () => (await state()).leaseState === 'available');
    const before = await state();
    await cluster.secondNode.restart();
    await kubectl('taint', 'node', SECOND, 'node.kubernetes.io/out-of-service-');
    await until('its disk services', async () => /disk-server +2\/2/.test((await podtender(['status'], env)).stdout));
    // Longer than a disk-server goes without renewing a lease.
    await sleep(20_000);
    expect(await state()).toEqual(before);
  },
);
