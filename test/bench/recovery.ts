import { every } from '@podtender/async';
import { ensureEventsStream, ensureStateStream } from '@podtender/bus';
import {
  APPLICATION_PODS,
  APPLICATIONS,
  RECOVERY_REPORTS,
  STATE_STREAM,
  stateFilter,
  stateSubject,
  syncSubject,
} from '@podtender/contracts';
import { run } from '@podtender/programs';
import { watchedResources } from '../../services/watcher/src/resources.ts';
import { trimmerFor } from '../../services/watcher/src/trim.ts';
import { atMost, logTime, median, memoryOf, openTestEnv, round } from './measure.ts';
import { realisticPod } from './pods.ts';

const SIZES = [15_000, 150_000];
const PODS_PER_APPLICATION = 15;
const ROUNDS = 3;
const trim = trimmerFor(watchedResources(['pods'], [])[0].allowList, { apiVersion: 'v1', kind: 'Pod' });

export function runningPod(index) {
  const { metadata, spec } = realisticPod(index);
  const application = Math.floor(index / PODS_PER_APPLICATION);
  const startedAt = new Date(1.9e12 + index * 1000).toISOString().replace('.000', '');
  const containerStatuses = spec.containers.map(({ name }) => ({
    name,
    ready: true,
    restartCount: 0,
    state: { running: { startedAt } },
  }));
  return trim({
    metadata: {
      name: `app-${application}-7d9f8b6c5-${index}`,
      namespace: `team-${application % 100}`,
      uid: crypto.randomUUID(),
      creationTimestamp: startedAt,
      labels: { app: metadata.labels.app, 'pod-template-hash': '7d9f8b6c5' },
      ownerReferences: [
        {
          apiVersion: 'apps/v1',
          kind: 'ReplicaSet',
          name: `app-${application}-7d9f8b6c5`,
          uid: crypto.randomUUID(),
          controller: true,
        },
      ],
    },
    spec: { ...spec, nodeName: `node-${index % 5000}`, restartPolicy: 'Always' },
    status: { phase: 'Running', containerStatuses },
  });
}

/** The API server here cannot hold 150,000 pods, so they are put on the bus directly, trimmed as the watcher trims. */
async function feedPods(testEnv, pods) {
  await Promise.all([
    ensureStateStream(testEnv.bus, 1),
    ensureEventsStream(testEnv.bus, { replicas: 1, maxAgeMs: 3_600_000, maxBytes: 2 ** 28 }),
  ]);
  const publish = (subject, value) => testEnv.bus.jetstream.publish(subject, JSON.stringify(value));
  for (let start = 0; start < pods; start += 500) {
    const objects = Array.from({ length: 500 }, (_, index) => runningPod(start + index));
    await Promise.all(objects.map((object) => publish(stateSubject('pods', object.metadata), { v: 1, object })));
  }
  const checkpoint = {
    v: 1,
    resource: 'pods',
    service: 'watcher',
    writer: 'bench',
    synced: true,
    phase: 'watching',
    staleAfterSeconds: 60,
    sequence: pods,
    epoch: 1,
    objects: pods,
  };
  void every(100, testEnv.signal, () =>
    publish(syncSubject('pods'), { ...checkpoint, time: new Date().toISOString() }),
  ).catch(() => {});
}

async function recoverOnce(testEnv, pods) {
  const reports = await testEnv.record('podtender.event.recovery.>');
  const service = await testEnv.start('recovery');
  const { time, data } = await service.until('the report', () => reports[0]);
  if (data.totals.applications !== pods / PODS_PER_APPLICATION)
    throw new Error(`it recovered ${data.totals.applications} applications`);
  await service.ready();
  const { peak } = memoryOf(service.child.pid);
  await service.stop();
  return { ms: Date.parse(time) - logTime(service, 'leading'), peak };
}

async function forgetApplications({ bus }) {
  for (const resource of [APPLICATIONS, APPLICATION_PODS, RECOVERY_REPORTS])
    for (const filter of [stateFilter(resource), syncSubject(resource)])
      await bus.manager.streams.purge(STATE_STREAM, { filter });
}

export async function* recovery(cluster) {
  const times = [];
  for (const pods of SIZES) {
    const testEnv = await openTestEnv(cluster);
    await feedPods(testEnv, pods);
    const [bare, ours, firsts] = [[], [], []];
    for (let each = 0; each < ROUNDS; each++) {
      await forgetApplications(testEnv);
      firsts.push(await recoverOnce(testEnv, pods));
      bare.push(
        Number(
          await run([process.execPath, 'test/bench/baselines/replay.mjs', testEnv.nats.url('admin'), String(pods)]),
        ),
      );
      ours.push(await recoverOnce(testEnv, pods));
    }
    const [baseline, measured] = [median(bare), median(ours.map(({ ms }) => ms))];
    const first = { ms: median(firsts.map(({ ms }) => ms)), peak: Math.max(...firsts.map(({ peak }) => peak)) };
    const podReads = testEnv.proxy.calls.filter(({ path }) => path.includes('/pods')).length;
    await testEnv.close();
    if (times.push(measured) < SIZES.length) continue;

    const against = `against ${baseline} ms for a bare replay`;
    yield atMost(3, {
      name: `recovery, ${pods} pods`,
      value: measured / baseline,
      unit: 'x',
      measured,
      baseline,
      detail: `${measured} ms ${against}; median of ${ROUNDS}`,
    });
    yield atMost(2.5, {
      name: `recovery with nothing stored, ${pods} pods`,
      value: first.ms / baseline,
      unit: 'x',
      measured: first.ms,
      baseline,
      detail: `${first.ms} ms ${against}; median of ${ROUNDS}; it also publishes every application`,
    });
    const peak = Math.max(...[first, ...ours].map((each) => each.peak));
    yield atMost(300, {
      name: 'recovery, peak memory',
      value: peak,
      unit: 'MiB',
      detail: `${round(first.peak)} MiB with nothing stored`,
    });
    yield atMost(0, {
      name: 'recovery, pod reads from the API server',
      value: podReads,
      unit: 'calls',
      detail: 'counted by a proxy in front of it',
    });
    yield atMost(12, {
      name: `recovery, ${pods} pods against ${SIZES[0]}`,
      value: measured / times[0],
      unit: 'x',
      measured,
      baseline: times[0],
      detail: `${measured} ms against ${times[0]} ms`,
    });
  }
}
