// Plays each scenario undisturbed to find its writes, and then again with faults at those.
import { messageOf } from '@podtender/async';
import { randomFor } from '../random.ts';
import { DISKS } from './disks.ts';
import { Lane } from './lane.ts';
import { MIGRATIONS, WEBHOOKS } from './migrations.ts';
import { INCIDENTS, RECOVERY, RUNTIME_CLASSES, SIDECARS, WATCHER } from './pods.ts';

const SUBJECTS = [MIGRATIONS, DISKS, SIDECARS, WATCHER, RECOVERY, INCIDENTS, RUNTIME_CLASSES, WEBHOOKS];

const SCENARIOS = SUBJECTS.flatMap((subject) =>
  Object.entries(subject.scenarios).map(([name, scenario]) => ({ name, subject, weight: 1, ...scenario })),
);
export const SCENARIO_NAMES = SCENARIOS.map(({ name }) => name);

/** A write may not come again in the same place, as when two changes are told as one. */
const MAX_TRIES = 3;

function kindsFor({ subject, remakes }, point) {
  const mayRemake = remakes === true || (remakes && remakes(point));
  return [
    'before',
    'after',
    'lost',
    ...(subject.leads ? ['paused'] : []),
    ...(mayRemake ? ['remade', 'replaced'] : []),
  ];
}

/** Each plan gives the runs of a scenario, from the points of its undisturbed run. */
export const everyPoint = (scenario, points) =>
  points.flatMap((point) => kindsFor(scenario, point).map((kind) => ({ faults: [{ kind, point }], mustMeet: true })));

export const only = (faults) => () => [{ faults }];

/** A seed chooses its scenario, and up to three faults among that one's points. */
export function seeded(first, count) {
  const lots = SCENARIOS.flatMap((scenario) => Array(scenario.weight * 2).fill(scenario.name));
  const seeds = Array.from({ length: count }, (_, index) => first + index);
  const seedsOf = ({ name }) => seeds.filter((seed) => randomFor(seed, 'scenario').pick(lots) === name);
  const plan = (scenario, points) =>
    seedsOf(scenario).map((seed) => {
      const random = randomFor(seed, 'faults');
      const kindOf = (point) => (random.chance(0.04) ? 'wiped' : random.pick(kindsFor(scenario, point)));
      const chosen = random.shuffled(points.toSorted()).slice(0, random.between(1, 3));
      return { seed, faults: chosen.map((point) => ({ kind: kindOf(point), point })) };
    });
  return Object.assign(plan, { needs: (scenario) => seedsOf(scenario).length > 0 });
}

let played = 0;
const nextName = () => `run${String(++played).padStart(5, '0')}`;

async function runSubject(shared, subject, scenarios, { plan, maxLanes, tally, onLine }) {
  const lanes = [await new Lane().open(shared, subject)];
  const queue = [];
  const fail = async (index, what, error) => {
    tally.failures.push(
      `${what}: ${messageOf(error).slice(0, 1500)} (the logs are in ${lanes[index].testEnv.workDir.dir})`,
    );
    onLine(`FAILED ${tally.failures.at(-1)}`);
    await lanes[index].close();
    lanes[index] = await new Lane().open(shared, subject);
  };
  const work = async (_, index) => {
    lanes[index] ??= await new Lane().open(shared, subject);
    for (let next; (next = queue.shift());) {
      const { scenario, expected, seed, faults, mustMeet, tries = 1 } = next;
      const replay = `npm run chaos -- --scenario ${scenario.name} --at '${faults.map(({ kind, point }) => `${kind}:${point}`).join()}'`;
      try {
        const { met } = await lanes[index].play(scenario, nextName(), faults, expected);
        if (mustMeet && met.length === 0 && tries < MAX_TRIES) queue.push({ ...next, tries: tries + 1 });
        else if (mustMeet && met.length === 0) tally.missed.push(replay);
        else tally.runs++;
        for (const { kind } of met) tally.met[kind] = (tally.met[kind] ?? 0) + 1;
      } catch (error) {
        await fail(index, seed === undefined ? replay : `seed ${seed}, ${replay}`, error);
      }
    }
  };
  try {
    for (const scenario of scenarios) {
      // A first run also makes what later ones find, such as a container.
      if (scenario === scenarios[0]) await lanes[0].play(scenario, nextName());
      const { state: expected, points } = await lanes[0].play(scenario, nextName());
      onLine(`${scenario.name}: ${points.join(' ')}`);
      tally.points += points.length;
      queue.push(...plan(scenario, points).map((run) => ({ scenario, expected, ...run })));
    }
    await Promise.all(Array.from({ length: Math.min(subject.lanes, maxLanes, queue.length) }, work));
    onLine(`${subject.service} is done`);
  } catch (error) {
    tally.failures.push(`${subject.service}, undisturbed: ${messageOf(error)}`);
    onLine(`FAILED ${tally.failures.at(-1)}`);
  } finally {
    await Promise.all(lanes.map((lane) => lane.close()));
  }
}

/** `shared` has the cluster and Azurite. Gives what was run, and each failure with the command that replays it. */
export async function runPlan(shared, plan, { names = SCENARIO_NAMES, maxLanes = Infinity, onLine = () => {} } = {}) {
  const tally = { points: 0, runs: 0, met: {}, missed: [], failures: [] };
  const wanted = SCENARIOS.filter(
    (each) =>
      names.includes(each.name) && (plan.needs?.(each) ?? true) && (shared.cluster.hasNode || !each.subject.needsNode),
  );
  await Promise.all(
    [...new Set(wanted.map(({ subject }) => subject))].map((subject) =>
      runSubject(
        shared,
        subject,
        wanted.filter((each) => each.subject === subject),
        { plan, maxLanes, tally, onLine },
      ),
    ),
  );
  return tally;
}
