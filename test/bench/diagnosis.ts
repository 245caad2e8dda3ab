import { scoreScenarios } from '../scenarios/score.ts';
import { atLeast, atMost, openTestEnv } from './measure.ts';

export async function* diagnosis(cluster) {
  if (!cluster.hasNode) return console.error('  skipped: it needs the node');
  const testEnv = await openTestEnv(cluster);
  const { faults, healthy } = await scoreScenarios(testEnv);
  const among = (all, ...results) => all.filter(({ result }) => results.includes(result)).map(({ name }) => name);
  const [named, misjudged, alarms] = [
    among(faults, 'named'),
    among(faults, 'wrong', 'missed'),
    among(healthy, 'false alarm'),
  ];
  yield atLeast(95, {
    name: 'explain, root cause in the first line',
    value: (100 * named.length) / faults.length,
    unit: '%',
    detail: `${named.length} of ${faults.length} model-labelled faults`,
  });
  yield atMost(0, {
    name: 'explain, wrong cause or "not stuck"',
    value: misjudged.length,
    unit: 'faults',
    detail: misjudged.join(', ') || 'none',
  });
  yield atMost(0, {
    name: 'explain, false alarms',
    value: alarms.length,
    unit: 'workloads',
    detail: `among ${healthy.length} model-labelled healthy ones${alarms.map((name) => `; ${name}`).join('')}`,
  });
  await testEnv.close();
}
