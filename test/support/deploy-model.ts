// Plays seeded sequences of deploys and faults, and checks what must hold after every event.
import { ok } from 'node:assert';
import fc from 'fast-check';
import { STRATEGIES, WorkloadWorld } from './workload-world.ts';

const DRAIN_MS = 35_000;
const POST = { command: ['contract'], delay: '10s' };
/** Its migration fails whenever it is let run to its end in the last phase. */
const BROKEN = 'v4';

const weighted = (weight, ...choices) => ({ weight, arbitrary: fc.constantFrom(...choices) });
const EVENT = fc.oneof(
  weighted(4, ...['v1/a', 'v2/a', 'v2/a', 'v2/b', 'v3/a', 'v4/a'].map((build) => ['deploy', build])),
  weighted(2, ['rollBack']),
  weighted(1, ['restart'], ['killPod', 0], ['killPod', 1]),
  weighted(1, ['scale', 0], ['scale', 1], ['scale', 3]),
  weighted(1, ['recreate']),
  weighted(3, ['pass', 1], ['pass', 2], ['pass', 3], ['pass', 3]),
  weighted(6, ['converge'], ['converge'], ['settle'], ['sync'], ['serve']),
  weighted(6, ['begin'], ['end', 'Complete'], ['end', 'Complete'], ['end', 'Failed']),
  weighted(2, ['begin', 'postJob'], ['endPost', 'Complete'], ['endPost', 'Failed']),
  weighted(4, ['tick', 10_000], ['tick', DRAIN_MS], ['wait']),
  weighted(3, ['migrate'], ['contract']),
);

const releaseOf = (build) => build.split('/')[0];

/** Judges by what the database has seen, and never by the Migrator's status. */
class CheckedWorld extends WorkloadWorld {
  restarts = 0;
  /** For each post step that was started: its release, and how many migrations had succeeded by then. */
  posts = [];

  restart() {
    return this.deploy(`${releaseOf(this.build)}/r${this.restarts++}`);
  }

  wait() {
    return this.converge().tick(DRAIN_MS).converge();
  }

  /** Most of a sequence's passes would find nothing changed. */
  settle() {
    const jobs = () => [this.job, this.postJob].map((job) => job && [job.metadata.uid, job.status, job.configMap]);
    const inputs = () => JSON.stringify([this.clock, this.generation, jobs(), this.picture]);
    if (this.idleWith === inputs() && this.idleAs === this.migrator) return this;
    const { picture } = this;
    super.settle();
    Object.assign(this, { idleWith: picture === this.picture && inputs(), idleAs: this.migrator });
    return this;
  }

  migrate() {
    return this.wait().tries('Complete');
  }

  contract() {
    return this.migrate().wait().endPost().converge();
  }

  /** Any revision of a release will do once a later release has been migrated, or with `runOn: Release`. */
  hasSchemaFor(build) {
    const own = this.schemas.findIndex((each) => releaseOf(each) === releaseOf(build));
    const isOlder = this.schemas.slice(own).some((each) => releaseOf(each) !== releaseOf(build));
    return this.schemas.includes(build) || (own !== -1 && (isOlder || this.stored.spec.runOn === 'Release'));
  }

  serve() {
    const waiting = this.pods.filter(({ status }) => !status);
    super.serve();
    for (const { metadata } of waiting.filter(({ status }) => status)) {
      const { build } = metadata.annotations;
      ok(this.hasSchemaFor(build), `a pod of ${build} started on a schema that its migration has not made`);
      const isMigrating = this.job && !this.job.spec.suspend && !this.job.status;
      ok(!this.stored.spec.exclusive || !isMigrating, `a pod of ${build} started during an exclusive migration`);
      const post = this.posts.at(-1);
      const isNewer = !post || this.schemas.slice(post.after).some((each) => releaseOf(each) === releaseOf(build));
      ok(
        isNewer || post.release === releaseOf(build),
        `a pod of ${build} started after the post step of ${post?.release}`,
      );
    }
    return this;
  }

  onOldPodRemoved() {
    ok(this.hasSchemaFor(this.build), `a rollout removed a serving pod before ${this.build} was migrated`);
  }

  start(which) {
    const { release } = this[which].order;
    const other = which === 'job' ? this.postJob : this.job;
    ok(!other || other.spec.suspend || other.status, 'a migration and a post step ran at once');
    if (which === 'job') {
      ok(release === releaseOf(this.build), `${release} got a try that nobody wanted`);
      ok(!this.stored.spec.exclusive || this.serving.length === 0, `an exclusive migration began beside a pod`);
    } else {
      ok(!this.posts.some((post) => post.release === release), `the post step of ${release} ran twice`);
      ok(
        this.serving.every((image) => image === release),
        `the post step of ${release} ran beside ${this.serving.join()}`,
      );
      this.posts.push({ release, after: this.schemas.length });
    }
    return super.start(which);
  }

  finish() {
    for (let turns = 0; turns < 8 && (turns < 2 || this.migrator.status.migrations.length > 0 || this.postJob); turns++)
      this.converge()
        .end(this.job?.order.release === BROKEN ? 'Failed' : 'Complete')
        .endPost()
        .settle()
        .tick(60_000);
    this.converge();
    const serves = this.builds.length === this.replicas && this.builds.every((build) => build === this.build);
    const stalled = this.condition('Stalled');
    const isReady = this.condition('Ready').status === 'True';
    ok(
      stalled ? stalled.message && !isReady : serves && isReady,
      `${this.build} neither serves nor has failed: ${this.progress.message}`,
    );
    ok(serves || stalled.reason !== 'PostMigrationsFailed', 'a failed post step held up a rollout');
    ok(!this.killed, 'a try was killed while it ran');
    return stalled?.reason ?? 'Serving';
  }
}

/** Gives how often each end was reached, so that a test can see that the sequences go somewhere. */
export function playDeploys({ seed, runs }) {
  const ends = { postSteps: 0 };
  const play = (strategy, runOn, exclusive, settleMs, events) => {
    const world = new CheckedWorld({ strategy, settleMs, drainMs: DRAIN_MS, spec: { runOn, exclusive, post: POST } });
    world.deploy('v1/a').converge().tick(settleMs).tries('Complete');
    for (const [method, argument] of events) world[method](argument);
    const end = world.finish();
    ends[end] = (ends[end] ?? 0) + 1;
    ends.postSteps += world.posts.length;
  };
  const inputs = [
    fc.constantFrom(...STRATEGIES),
    fc.constantFrom('Rollout', 'Rollout', 'Release'),
    fc.constantFrom(false, false, false, true),
    fc.constantFrom(0, 0, 5000),
    fc.array(EVENT, { maxLength: 30, size: 'max' }),
  ];
  fc.assert(fc.property(...inputs, play), { seed, numRuns: runs, endOnFailure: !process.env.TEST_SHRINK });
  return ends;
}
