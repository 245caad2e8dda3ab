import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { messageOf, sleep, together } from '@podtender/async';
import { eventually } from '../support/test-env.ts';
import * as checks from './checks.ts';
import { FAULTS } from './faults.ts';
import { leadWith, SERVERS } from './nats-cluster.ts';
import { randomFor } from './random.ts';
import { CONTRACTING, PATHS, Workload } from './workload.ts';
import { World } from './world.ts';

/** From the end of the last fault. The rest also waits for Kubernetes' own back-offs. */
const BUS_SETTLES_MS = 90_000;
const WORK_SETTLES_MS = 240_000;

/** A fault can miss, as when another has taken away the server that it needs. */
const MAX_MISSES = 3;

/**
 * Takes the faults in a shuffled order, again and again, until the time is up and each has taken effect. Two can overlap.
 * Counts in `took` how often each did, and throws if one keeps missing.
 */
async function injectFaults({ world, seed, names, timeUp, pauseMs, took, say }) {
  const random = randomFor(seed, 'faults');
  const disruptive = /^(restore-etcd|restart-api-server|lose-nats|pause-nats|full-stream)/;
  const running = new Map();
  const misses = [];
  const owed = () =>
    names.filter(
      (name) => !took[name] && !running.has(name) && misses.filter((each) => each === name).length < MAX_MISSES,
    );
  let order = [];
  for (let turn = 0; !timeUp.aborted || owed().length > 0 || running.size > 0; turn++) {
    if (timeUp.aborted) order = owed();
    else if (order.length === 0)
      order = random.shuffled(names.filter((name) => name !== 'restore-etcd' || owed().includes(name)));
    const name = order.shift();
    // Faults that stop and start the same servers take turns.
    const mustWait = () =>
      running.size > (name ? 1 : 0) ||
      [...running.keys()].some((other) => other === name || (disruptive.test(other) && disruptive.test(name)));
    while (mustWait()) await Promise.race(running.values());
    if (!name) await sleep(100);
    if (!name || (timeUp.aborted && took[name])) continue;
    say(name);
    const fault = FAULTS[name](world, randomFor(seed, `fault ${turn}`), (detail) => say(`${name}: ${detail}`));
    const ended = fault.then(
      () => (took[name] = (took[name] ?? 0) + 1),
      (error) => (misses.push(name), say(`${name} did not take effect: ${messageOf(error)}`)),
    );
    running.set(
      name,
      ended.finally(() => running.delete(name)),
    );
    await sleep(random.between(pauseMs / 2, pauseMs * 1.5), owed().length > 0 ? undefined : timeUp);
  }
  const missing = names.filter((name) => !took[name]);
  if (missing.length > 0) throw new Error(`these faults never took effect: ${missing.join(', ')}`);
}

async function settle(world, workload, { say, patienceMs }) {
  const until = async (what, ms, assertion) => {
    const began = performance.now();
    let unsafe;
    const probe = async () => {
      unsafe = await Promise.resolve()
        .then(() => checks.assertSafe(world))
        .catch((error) => error);
      return (
        unsafe ??
        assertion().then(
          () => true,
          (error) => sleep(1000).then(() => Promise.reject(error)),
        )
      );
    };
    await eventually(what, probe, Math.min(ms, patienceMs));
    if (unsafe) throw unsafe;
    say(`${what}: after ${Math.round((performance.now() - began) / 1000)} s`);
  };
  await until('the bus and the look-ups equal the API server', BUS_SETTLES_MS, async () => {
    await checks.assertBusEqualsApi(world);
    await checks.assertLookUpsEqualApi(world);
  });
  const present = new Set((await world.list(PATHS.persistentvolumeclaims)).map(({ metadata }) => metadata.name));
  // A delete may have failed, or have been undone by a restore, and a restore may have kept a Job and not its claim.
  for (const [name, { deleted }] of workload.claims)
    if (deleted || !present.has(name)) await workload.deleteClaim(name, Boolean(deleted));
  for (const app of Object.keys(workload.apps)) await workload.rollOut(app, 'last');
  await until('every Job has ended', WORK_SETTLES_MS, () => checks.assertJobsEnded(world));
  for (const [name, { deleted }] of workload.claims) if (!deleted && present.has(name)) await workload.read(name);
  await until('every rollout has ended, and every disk was read', WORK_SETTLES_MS, async () => {
    await checks.assertRolledOut(world);
    await checks.assertJobsEnded(world);
  });
  if (CONTRACTING in workload.apps) {
    const says = (type, words) => () => checks.assertCondition(world, CONTRACTING, type, words);
    await workload.rollOut(CONTRACTING, 'final');
    await until('the post step has run', WORK_SETTLES_MS, says('PostMigrationsReady', /#final has run/));
    await workload.rollOut(CONTRACTING, 'last');
    await until('a rollback is held', WORK_SETTLES_MS, says('Ready', /#last are held/));
  }
  await until('every disk is accounted for', WORK_SETTLES_MS, () => checks.assertDisksAccountedFor(world, workload));
  for (const server of SERVERS.map((index) => `nats-${index}`)) {
    await leadWith(world.bus, server);
    await until(`the bus equals the API server under ${server}`, BUS_SETTLES_MS, () =>
      checks.assertBusEqualsApi(world),
    );
  }
  await world.untilReady(BUS_SETTLES_MS);
}

/** Gives the story of the run, the faults that took effect, what the workload got done, and the failure if there was one. A failed run's folder is kept. */
export async function runChaos({
  seed,
  minutes,
  faults = Object.keys(FAULTS),
  pauseMs = 8000,
  withPost = true,
  distDir = 'dist',
  natsProgram,
  patienceMs = Infinity,
  onLine,
}) {
  const dir = mkdtempSync(join(tmpdir(), 'podtender-chaos-'));
  const world = new World(dir, join(process.cwd(), distDir));
  const story = [];
  const say = (line) => {
    story.push(`${new Date().toISOString().slice(11, 19)} ${line}`);
    onLine?.(story.at(-1));
  };
  const took = {};
  let failure;
  try {
    const workload = new Workload(await world.start(natsProgram), seed, withPost);
    await workload.install();
    const timeUp = AbortSignal.timeout(minutes * 60_000);
    await together(new AbortController().signal, [
      (signal) => workload.run(signal),
      () => injectFaults({ world, seed, names: faults, timeUp, pauseMs, took, say }),
    ]);
    say('the faults have ended');
    await settle(world, workload, { say, patienceMs });
    checks.assertSafe(world);
  } catch (error) {
    failure = `${messageOf(error)} (the logs are in ${dir})`;
  }
  const count = (word) => world.log.filter(([first]) => first === word).length;
  const done = {
    sidecarsStopped: count('stop'),
    migrations: count('end'),
    podsStarted: count('start'),
    disksRead: count('read'),
    roundsVerified: count('verified'),
    ...(withPost && {
      postSteps: world.log.filter(([word, , release]) => word === 'end' && release.endsWith('-post')).length,
    }),
  };
  await world.close();
  rmSync(failure ? world.workDir.data() : dir, { recursive: true, force: true });
  return { story, took, done, failure };
}
