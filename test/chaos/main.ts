import { parseArgs } from 'node:util';
import { FAULTS } from './faults.ts';
import { buildWithout, GUARDS } from './guards.ts';
import { runPoints } from './points/main.ts';
import { SCENARIO_NAMES } from './points/runs.ts';
import { runChaos } from './run.ts';

const text = { type: 'string' };
const { values } = parseArgs({
  options: {
    seed: text,
    minutes: text,
    faults: text,
    without: text,
    'nats-server': text,
    runs: text,
    scenario: text,
    at: text,
    matrix: { type: 'boolean' },
  },
});
const [seed, minutes] = [Number(values.seed ?? 1), Number(values.minutes ?? 3)];
const guard = GUARDS[values.without];
const faults = values.faults?.split(',') ?? (guard && (guard.faults ?? ['expire-watches']));
const badPoints =
  !/^[1-9]\d*$/.test(values.runs ?? '1') || values.scenario?.split(',').some((name) => !SCENARIO_NAMES.includes(name));
if (
  badPoints ||
  !Number.isInteger(seed) ||
  !(minutes > 0) ||
  faults?.some((name) => !FAULTS[name]) ||
  (values.without && !guard)
) {
  console.error(`usage: npm run chaos -- --seed N --minutes M [--faults a,b] [--without SERVICE] [--nats-server PROGRAM]
       npm run chaos -- --runs COUNT [--seed FIRST] | --matrix | --scenario a,b [--at FAULTS]
scenarios: ${SCENARIO_NAMES.join(', ')}
faults: ${Object.keys(FAULTS).join(', ')}
services: ${Object.keys(GUARDS).join(', ')}`);
  process.exit(2);
}
if (values.runs || values.matrix || values.scenario) process.exit(await runPoints(values));

const weakened = guard && { distDir: await buildWithout(values.without), patienceMs: 60_000 };
const { took, done, failure } = await runChaos({
  seed,
  minutes,
  faults,
  natsProgram: values['nats-server'],
  onLine: console.log,
  ...weakened,
});
console.log(`faults that took effect: ${JSON.stringify(took)}`);
console.log(`seed ${seed} ${failure ? `FAILED after the faults above: ${failure}` : 'passed'} ${JSON.stringify(done)}`);
const asExpected = guard ? guard.caught.test(failure ?? '') : !failure;
if (guard) console.log(`the missing guard of ${values.without} was ${asExpected ? 'caught' : 'NOT caught'}`);
process.exit(asExpected ? 0 : 1);
