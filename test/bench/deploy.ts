import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { sleep } from '@podtender/async';
import { VERSION } from '@podtender/contracts';
import { Programs } from '@podtender/programs';
import { loadChartImages, NODE_ADDRESS, reachHost } from '@podtender/sandbox';
import { Migrations } from '../support/migrations.ts';
import { eventually, execute, podtender } from '../support/test-env.ts';
import { atMost, median, openTestEnv, round, withoutTarget } from './measure.ts';

const GOOD_ROUNDS = 9;
const FAILING_ROUNDS = 3;
const SIDES = {
  hook: { migrationHook: true, withMigrator: false, required: false },
  named: { forRelease: true },
  unnamed: {},
};

async function timed(expected, work) {
  const began = performance.now();
  const { code, stdout, stderr } = await work();
  if (code !== expected) throw new Error(`exit ${code}: ${stderr}${stdout}`);
  return performance.now() - began;
}

/** One release of the tests' chart, in a namespace of its own. */
async function openSide(testEnv, namespace, values) {
  const { dir, kubeconfig } = testEnv.cluster;
  const env = { KUBECONFIG: kubeconfig, HOME: dir };
  const journal = join(dir, `shop-${namespace}`);
  let builds = 0;
  mkdirSync(journal);
  const upgrade = (more, ...flags) => {
    const file = testEnv.workDir.write(
      'values.yaml',
      JSON.stringify({ journal, build: `${++builds}`, ...values, ...more }),
    );
    const args = [
      'upgrade',
      '--install',
      'shop',
      'test/e2e/deploys/chart',
      '-n',
      namespace,
      '--values',
      file,
      ...flags,
    ];
    return execute(new Programs().path('helm'), args, { env, timeout: 400_000 });
  };
  const side = {
    async good() {
      const ms = await timed(0, () => upgrade({}, '--wait'));
      const pods = `/api/v1/namespaces/${namespace}/pods?labelSelector=role=web`;
      await eventually('the old pods to go', async () => (await testEnv.api('GET', pods)).items.length === 2);
      return ms;
    },
    /** Helm waits out its timeout for a workload whose pods are held, so `podtender wait` reports a Migrator's failure. */
    failing() {
      if (values.migrationHook) return timed(1, () => upgrade({ migration: 'false' }, '--wait'));
      const wait = () => podtender(['wait', 'deployment/web', '-n', namespace], env);
      return timed(4, () => upgrade({ migration: 'false' }).then(wait));
    },
  };
  await side.good();
  return side;
}

/** The median of each side, which take turns. */
async function inTurns(sides, rounds, measure) {
  const times = sides.map(() => []);
  for (let turn = 0; turn < rounds; turn++)
    for (const [index, side] of sides.entries()) {
      // The kubelet looks at containers once a second, so the starts are spread evenly over that second.
      await sleep((1000 * turn) / rounds);
      times[index].push(await measure(side));
    }
  return times.map(median);
}

function figure(name, measured, baseline, rounds) {
  const detail = `${round(measured / 1000)} s against ${round(baseline / 1000)} s with a hook; median of ${rounds}`;
  return { name, value: measured / baseline, unit: 'x', measured: round(measured), baseline: round(baseline), detail };
}

export async function* deploy(cluster) {
  if (!cluster.hasNode) {
    yield {
      name: 'a good upgrade',
      value: null,
      unit: 'x',
      target: 1,
      met: false,
      detail: 'not measured: the node cannot run here',
    };
    return;
  }
  const testEnv = await openTestEnv(cluster);
  const namespaces = await Promise.all(
    Object.keys(SIDES).map((side) => testEnv.addNamespace(`${testEnv.namespace}-${side}`)),
  );
  const rig = await new Migrations(testEnv).register(namespaces.slice(1));
  await loadChartImages(cluster.dir, 'dist', { nodeImage: false });
  const forwarder = await reachHost(testEnv.workDir.processes, cluster.dir, rig.waiterPort);
  const services = await Promise.all([
    rig.startWatcher(),
    rig.startInjector({
      waiterImage: `sandbox.local/podtender:${VERSION}`,
      waiterAddress: `${NODE_ADDRESS}:${rig.waiterPort}`,
    }),
    rig.startRunner({ namespaces: rig.settings.namespaces }, { direct: true }),
  ]);
  await Promise.all(services.map((service) => service.ready()));
  const sides = [];
  for (const [index, values] of Object.values(SIDES).entries())
    sides.push(await openSide(testEnv, namespaces[index], values));

  const [hook, named, unnamed] = await inTurns(sides, GOOD_ROUNDS, (side) => side.good());
  yield atMost(1, figure('a good upgrade, with forRelease', named, hook, GOOD_ROUNDS));
  yield withoutTarget(figure('a good upgrade, without forRelease', unnamed, hook, GOOD_ROUNDS));
  const [hookFailed, failed] = await inTurns(sides.slice(0, 2), FAILING_ROUNDS, (side) => side.failing());
  yield withoutTarget(figure('until a failing upgrade is reported', failed, hookFailed, FAILING_ROUNDS));
  forwarder.close();
  await testEnv.close();
}
