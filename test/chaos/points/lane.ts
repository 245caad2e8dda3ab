import { deepStrictEqual } from 'node:assert';
import { messageOf, sleep } from '@podtender/async';
import { resourcesReadBy } from '@podtender/manifests';
import { startInProcess } from '../../support/in-process.ts';
import { BRISK, TestEnv } from '../../support/test-env.ts';
import { Replica } from './replica.ts';

const PATIENCE_MS = 60_000;
/** How long a replica is left to act on what it wrongly believes. */
const MISLED_MS = 400;
const QUIET_MS = 200;

async function dieAfter(lane, { passUnanswered }, whileDown) {
  lane.replica.isDead = true;
  await passUnanswered();
  await lane.restart(whileDown);
}

/** What can happen at a write. Each takes the lane and the write's exchange. */
const FAULTS = {
  before: (lane, { drop }) => (drop(), lane.restart()),
  after: dieAfter,
  lost: (_, { passUnanswered }) => passUnanswered(),
  /** Another replica leads to the end. Then this one's write lands, and it goes on as if it still led. */
  async paused(lane, { pass }) {
    const { replica } = lane;
    lane.paused.push(replica);
    const landed = replica.pause().then(pass);
    await lane.startReplica();
    return { landed };
  },
  /** The object is made again under its name while the write is on its way, and the replica's view does not show it. */
  async remade(lane, { pass }) {
    const { nats } = lane.replica;
    nats.hold(true);
    await lane.remake();
    pass();
    await sleep(MISLED_MS);
    if (!lane.paused.some((each) => each.nats === nats)) nats.hold(false);
  },
  replaced: (lane, exchange) => dieAfter(lane, exchange, () => lane.remake()),
  wiped: (lane, exchange) => dieAfter(lane, exchange, () => lane.testEnv.nats.wipe()),
};

/** One service with a namespace and a NATS of its own, which plays one scenario after another. */
export class Lane {
  paused = [];
  #run;

  async open(shared, { service, prepare }) {
    const testEnv = (this.testEnv = new TestEnv(shared.cluster, { startInProcess }));
    await testEnv.open();
    const onWrite = (name, exchange) => (this.replica.isDead ? exchange.drop() : this.#onWrite(name, exchange));
    this.site = { testEnv, ...(await prepare({ testEnv, onWrite, ...shared })) };
    const token = await testEnv.token(service, ['pods', ...resourcesReadBy([service])]);
    this.launch = { ...this.site, service, token, settings: { ...BRISK[service], ...this.site.settings } };
    await this.startReplica();
    return this;
  }

  async close() {
    await Promise.all([this.replica, ...this.paused].map((replica) => replica?.kill()));
    await this.site?.close?.();
    await this.testEnv.close();
  }

  async startReplica() {
    await this.testEnv.freeLeaderLeases();
    const replica = new Replica();
    this.replica = replica;
    await replica.start(this.launch, (name, exchange) =>
      replica === this.replica ? this.#onWrite(name, exchange) : exchange.pass(),
    );
  }

  async restart(meanwhile) {
    await this.replica.kill();
    await meanwhile?.();
    await this.startReplica();
  }

  /** Waits for the user's step in flight, so that the two never cross. */
  remake() {
    return this.#asUser(() => this.#run.play.remake());
  }

  /**
   * Plays a scenario with `faults`, each a `{ point, kind }`, until its state is `expected`, or without that until it says
   * that it is over. Gives that state, the points that it passed, and the faults that took effect. Throws what is wrong.
   */
  async play(scenario, name, faults = [], expected) {
    const play = await scenario.prepare(this.site, name);
    const run = { play, faults, points: [], met: [], underWay: new Set(), user: Promise.resolve(), lastWrite: 0 };
    this.#run = run;
    await this.#asUser(() => play.begin());
    let state = await this.#settle(expected);
    while (this.paused.length > 0) {
      await this.#resumePaused();
      state = await this.#settle(expected);
    }
    this.#run = undefined;
    await play.end();
    return { state, points: run.points, met: run.met };
  }

  async #resumePaused() {
    const [run, paused] = [this.#run, this.paused.splice(0)];
    run.faults = [];
    for (const replica of paused) replica.resume();
    await sleep(MISLED_MS);
    await this.#asUser(() => run.play.step?.());
    await Promise.all(paused.map((replica) => replica.kill()));
    // What they wrote for an object that has gone is found at a leader's next full listing, which is minutes away.
    if (run.met.some(({ kind }) => kind === 'remade' || kind === 'replaced')) await this.restart();
  }

  async #settle(expected) {
    const run = this.#run;
    const { play } = run;
    const deadline = performance.now() + PATIENCE_MS;
    for (;;) {
      const began = performance.now();
      if (run.error) throw run.error;
      const met = run.met.length;
      await this.#asUser(() => play.step?.());
      try {
        if (run.underWay.size > 0) throw new Error('a fault has not ended');
        const state = await play.state(run.met);
        deepStrictEqual(expected ? state : Boolean(play.isOver(state)) || state, expected ?? true);
        if (began - run.lastWrite > QUIET_MS && run.met.length === met && run.points.length > 0) return state;
      } catch (error) {
        if (began > deadline)
          throw new Error(`it did not reach its undisturbed end: ${messageOf(error)}`, { cause: error });
      }
      if (began > deadline) throw new Error('it never stopped writing');
      await sleep(QUIET_MS);
    }
  }

  #asUser(act) {
    const run = this.#run;
    const done = run.user.then(act);
    run.user = done.catch(() => undefined);
    return done;
  }

  async #onWrite(write, exchange) {
    const run = this.#run;
    if (!run) return exchange.pass();
    run.lastWrite = performance.now();
    const point = `${write}#${run.points.filter((each) => each.startsWith(`${write}#`)).length + 1}`;
    run.points.push(point);
    const fault = run.faults.find((each) => each.point === point);
    if (!fault || run.underWay.size > 0) return exchange.pass();
    run.met.push(fault);
    run.underWay.add(fault);
    const outcome = await FAULTS[fault.kind](this, exchange).catch((error) => void (run.error = error));
    run.underWay.delete(fault);
    run.lastWrite = performance.now();
    // What follows it on its connection must not overtake it.
    await outcome?.landed;
  }
}
