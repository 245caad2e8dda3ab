import { join } from 'node:path';
import { Azurite, openWorkDir } from '@podtender/sandbox';
import { startSharedCluster } from '../../support/shared-cluster.ts';
import { everyPoint, only, runPlan, seeded } from './runs.ts';

function planFor({ runs, seed = 1, at }) {
  if (runs) return seeded(Number(seed), Number(runs));
  if (!at) return everyPoint;
  return only(at.split(',').map((fault) => ({ kind: fault.split(':')[0], point: fault.split(':')[1] })));
}

/** Gives the exit code. A failure keeps the folder with the logs. */
export async function runPoints(options) {
  const began = performance.now();
  const seconds = () => Math.round((performance.now() - began) / 1000);
  const { cluster, stop } = await startSharedCluster('if-possible');
  const workDir = openWorkDir(join(cluster.dir, 'tests', 'azurite'));
  const onLine = (line) => console.log(`${seconds()} s: ${line}`);
  let failed = true;
  try {
    const shared = { cluster, azurite: await Azurite.start(workDir) };
    const { points, runs, met, missed, failures } = await runPlan(shared, planFor(options), {
      names: options.scenario?.split(','),
      onLine,
    });
    for (const each of missed) console.log(`never met its write: ${each}`);
    if (!cluster.hasNode) console.log('the sidecar-unmounter was left out, since the node cannot run here');
    onLine(
      `${points} writes; ${runs} runs passed, ${failures.length} failed; faults that took effect: ${JSON.stringify(met)}`,
    );
    failed = failures.length > 0;
    return Number(failed);
  } finally {
    await workDir.processes.close();
    await stop({ keep: failed });
  }
}
