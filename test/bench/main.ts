import { parseArgs } from 'node:util';
import { startSharedCluster } from '../support/shared-cluster.ts';
import { apiLoad } from './api-load.ts';
import { attach } from './attach.ts';
import { cli } from './cli.ts';
import { coldSync } from './cold-sync.ts';
import { deploy } from './deploy.ts';
import { diagnosis } from './diagnosis.ts';
import { disks } from './disks.ts';
import { explain } from './explain.ts';
import { idle } from './idle.ts';
import { latency } from './latency.ts';
import { lookUp } from './look-up.ts';
import { migrationMemory } from './migration-memory.ts';
import { migrations } from './migrations.ts';
import { recovery } from './recovery.ts';
import { churn, scale } from './scale.ts';
import { stop } from './stop.ts';
import { natsTls, runAgainWithTls } from './tls.ts';

/** Each gets a new cluster, with the node only if it runs pods. */
const BENCHMARKS = {
  sync: { run: coldSync, node: 'none' },
  latency: { run: latency, node: 'none' },
  idle: { run: idle, node: 'none' },
  cli: { run: cli, node: 'none' },
  stop: { run: stop, node: 'if-possible' },
  recovery: { run: recovery, node: 'none' },
  'look-up': { run: lookUp, node: 'none' },
  migrations: { run: migrations, node: 'none' },
  'migration-memory': { run: migrationMemory, node: 'none' },
  deploy: { run: deploy, node: 'if-possible' },
  explain: { run: explain, node: 'none' },
  diagnosis: { run: diagnosis, node: 'if-possible' },
  'api-load': { run: apiLoad, node: 'none', audit: true },
  disks: { run: disks, node: 'none' },
  attach: { run: attach, node: 'if-possible' },
  scale: { run: scale, node: 'none' },
  churn: { run: churn, node: 'none', onlyByName: true },
};

const { values, positionals } = parseArgs({
  options: { json: { type: 'boolean' }, tls: { type: 'boolean' } },
  allowPositionals: true,
});
if (values.tls && !natsTls) process.exit(await runAgainWithTls());
const unknown = positionals.find((name) => !Object.hasOwn(BENCHMARKS, name));
if (unknown) {
  console.error(`there is no benchmark "${unknown}"; there are ${Object.keys(BENCHMARKS).join(', ')}`);
  process.exit(2);
}

const results = [];
for (const name of positionals.length > 0
  ? positionals
  : Object.keys(BENCHMARKS).filter((each) => !BENCHMARKS[each].onlyByName)) {
  console.error(`benchmark ${name}`);
  const { cluster, stop } = await startSharedCluster(BENCHMARKS[name].node, { audit: BENCHMARKS[name].audit });
  try {
    for await (const result of BENCHMARKS[name].run(cluster)) {
      results.push(result);
      const { name, value, unit, target, met, detail } = result;
      const verdict = met === null ? '' : `, target ${target}: ${met ? 'met' : 'MISSED'}`;
      console[values.json ? 'error' : 'log'](`${name}: ${value} ${unit}${verdict}\n    ${detail}`);
    }
  } finally {
    await stop();
  }
}
process.stdout.write(values.json ? `${JSON.stringify(results, null, 2)}\n` : '', () => process.exit(0));
