import { readFileSync } from 'node:fs';
import { sleep, untilAborted } from '@podtender/async';
import { DISK_DRIVER } from '@podtender/contracts';
import { buildFooter, GIB } from '@podtender/disks';
import { currentResourceVersion, openWatch } from '@podtender/kube';
import { run } from '@podtender/programs';
import { apply, Azurite, FakeResourceManager } from '@podtender/sandbox';
import { parse } from 'yaml';
import { eventually } from '../support/test-env.ts';
import { atMost, median, memoryOf, openTestEnv, round } from './measure.ts';

const CLAIMS = 200;
/** Enough for all rounds, at half full. */
const ACCOUNTS = 21;
const ROUNDS = 3;

async function untilBound(testEnv, path, count, { resourceVersion, signal }) {
  const bound = new Set();
  // The API server ends a watch that falls behind.
  for (const deadline = Date.now() + 300_000; Date.now() < deadline;) {
    for await (const { object } of await openWatch(
      testEnv.kube,
      { path },
      { resourceVersion, idleMs: 10_000, signal },
    )) {
      ({ resourceVersion } = object.metadata);
      if (object.status?.phase === 'Bound' && bound.add(object.metadata.name).size === count) return;
    }
  }
  throw new Error(`only ${bound.size} of ${count} claims were bound`);
}

/** Until the provisioner has nothing left to do, so that the next round does not pay for this one. */
const untilIdle = (service) =>
  eventually(
    'an idle provisioner',
    async () => !/^podtender_work_keys\S+ [^0]/m.test((await service.http('/metrics')).text),
  );

/** From the first claim's creation until all are bound. */
async function timeOnce(testEnv, name, job) {
  const namespace = await testEnv.addNamespace(name);
  const path = `/api/v1/namespaces/${namespace}/persistentvolumeclaims`;
  const stop = new AbortController();
  const resourceVersion = await currentResourceVersion(testEnv.kube, path, stop.signal);
  const { user } = parse(readFileSync(testEnv.cluster.kubeconfig, 'utf8')).users[0];
  const { server, ca } = testEnv.cluster.endpoint;
  const tls = { ca, cert: atob(user['client-certificate-data']), key: atob(user['client-key-data']) };
  const file = testEnv.workDir.write(`${name}.json`, { server, tls, namespace, footer: [...buildFooter(GIB)], ...job });
  const began = run([process.execPath, 'test/bench/baselines/disks.mjs', file]);
  await Promise.race([
    untilBound(testEnv, path, job.count, { resourceVersion, signal: stop.signal }),
    began.then(() => untilAborted(stop.signal)),
  ]);
  const elapsed = Date.now() - Number(await began);
  stop.abort();
  await sleep(1000);
  return elapsed;
}

export async function* disks(cluster) {
  const testEnv = await openTestEnv(cluster);
  const azurite = await Azurite.start(testEnv.workDir);
  const arm = await FakeResourceManager.start(testEnv.workDir, azurite);
  Object.assign(arm.options, { creationMs: 0, retryAfterSeconds: 0 });
  for (const [name, provisioner] of [
    ['ours', DISK_DRIVER],
    ['bare', 'bare.example.com'],
  ]) {
    await testEnv.api('POST', '/apis/storage.k8s.io/v1/storageclasses', { metadata: { name }, provisioner });
  }
  const namespaces = ['warm-up', ...Array(ROUNDS).keys()].map((name) => `ours-${name}`).join();
  await testEnv.api('POST', '/apis/storage.k8s.io/v1/storageclasses', {
    metadata: { name: 'empty' },
    provisioner: DISK_DRIVER,
    parameters: { skuName: 'Premium_LRS' },
  });
  // The bare script creates no account, so the timed claims find theirs too.
  await apply(testEnv.kube, { apiVersion: 'v1', kind: 'Namespace', metadata: { name: testEnv.ownNamespace } });
  await apply(testEnv.kube, {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: 'podtender-disks', namespace: testEnv.ownNamespace },
    data: { installation: 'bench' },
  });
  const tags = { 'podtender-installation': 'bench', 'podtender-kind': 'Shared' };
  for (let each = 0; each < ACCOUNTS; each++)
    await arm.accounts.add(`dsbench${each}`, { location: arm.location, tags });
  await testEnv.run('watcher', { services: 'disk-provisioner', namespaces: `${namespaces},empty-pool` });
  const service = await testEnv.start('disk-provisioner', {}, { direct: true, env: arm.environment });
  await service.ready();

  const times = { bare: [], ours: [] };
  const jobs = { bare: { connectionString: azurite.connectionString() }, ours: {} };
  const time = async (side, name, count) => {
    await untilIdle(service);
    return timeOnce(testEnv, `${side}-${name}`, { storageClassName: side, count, ...jobs[side] });
  };
  for (const side of ['bare', 'ours']) await time(side, 'warm-up', 10);
  for (let each = 0; each < ROUNDS; each++) {
    // Both servers slow down as they fill, so the two take turns at going first.
    for (const side of each % 2 ? ['bare', 'ours'] : ['ours', 'bare']) times[side].push(await time(side, each, CLAIMS));
  }
  const [baseline, measured] = [median(times.bare), median(times.ours)];
  const peak = round(memoryOf(service.child.pid).peak);
  const detail = `${round(measured / 1000)} s against ${round(baseline / 1000)} s for a bare script; median of ${ROUNDS}; ${peak} MiB at the peak`;
  yield atMost(1.5, {
    name: `${CLAIMS} claims to bound disks`,
    value: measured / baseline,
    unit: 'x',
    measured,
    baseline,
    detail,
  });

  const before = { calls: arm.calls.length, accounts: arm.accounts.all.size };
  const elapsed = await time('empty', 'pool', CLAIMS);
  const [calls, accounts] = [arm.calls.length - before.calls, arm.accounts.all.size - before.accounts];
  yield atMost(6, {
    name: 'Resource Manager calls for each account',
    value: calls / accounts,
    unit: 'calls',
    detail: `${calls} calls for ${CLAIMS} claims, which made ${accounts} accounts in an empty pool and took ${round(elapsed / 1000)} s`,
  });
  arm.close();
  await testEnv.close();
}
