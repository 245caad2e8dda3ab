import { sleep } from '@podtender/async';
import { expect } from 'vitest';
import { GATED, KEEP_NO_JOB, Migrations } from '../../support/migrations.ts';
import { eventually } from '../../support/test-env.ts';

const BACKUP_WRITES = ['POST controllerrevisions', 'PUT controllerrevisions'];
const isWrite = ({ method, kind }) => method !== 'GET' && kind !== 'lease';
export const gatesOf = async (testEnv, name) => (await testEnv.getPod(name)).spec.schedulingGates?.length ?? 0;

/** Every runner gets one write through and is killed before it sees the answer, so each write in turn is the last. */
async function whileKillingRunners(testEnv, { wiped, spec }, scenario) {
  testEnv.spawn('migration-runner');
  const rig = await new Migrations(testEnv).start({ runner: false });
  const annotations = { ...GATED, ...KEEP_NO_JOB, 'podtender.io/job-backoff-limit': '0' };
  await rig.createMigrator({ migrated: 'web:v1', annotations, spec });
  // Noted as they are sent, since a kill can come between a write and its answer.
  const lastWrites = [];
  let over = false;
  const killing = (async () => {
    while (!over) {
      // The two controllers can each have a write on its way.
      const written = new Set();
      const lift = testEnv.proxy.fault(
        isWrite,
        ({ call, response, pass }) => {
          // An Event that is there already is no write, and its answer goes through.
          const { write, end } = response;
          const swallowed = () => call.code < 300 && written.add(call);
          response.write = (...args) => swallowed() || write.apply(response, args);
          response.end = (...args) => swallowed() || end.apply(response, args);
          if (written.size > 0) return;
          lastWrites.push(
            `${call.method} ${/(status|jobs|pods|events|controllerrevisions)(?!.*(status|jobs|pods|events|controllerrevisions))/.exec(call.path)[1]}`,
          );
          pass();
        },
        Infinity,
      );
      const runner = await rig.startRunner({ migratorConcurrency: 1 });
      while (written.size === 0 && !over) await sleep(20);
      await testEnv.crash(runner);
      lift();
      if (wiped) await testEnv.nats.wipe();
    }
  })();

  try {
    await scenario(rig);
  } finally {
    over = true;
    await killing;
  }
  expect(new Set(lastWrites)).toEqual(
    new Set(['PATCH status', 'POST jobs', 'PATCH jobs', 'DELETE jobs', 'POST events', 'PATCH pods', ...BACKUP_WRITES]),
  );
  return rig;
}

export async function killAfterEachWrite(testEnv, { wiped }) {
  const { jobsMade } = await whileKillingRunners(testEnv, { wiped }, async (rig) => {
    await rig.createPod('v2', 'web:v2');
    await rig.finish('web:v2', 1);
    await rig.reaches('MigrationsFailed', 'web:v2');
    await rig.createPod('v3', 'web:v3');
    await rig.jobOf('web:v3');
    expect(await gatesOf(testEnv, 'v3')).toBe(1);
    await rig.migrate('web:v3');
    await eventually('the gate to open', async () => (await gatesOf(testEnv, 'v3')) === 0);
  });
  expect([jobsMade, await gatesOf(testEnv, 'v2')]).toEqual([2, 1]);
}

export async function killAfterEachWriteOfPostStep(testEnv) {
  const spec = { post: { command: ['contract'], delay: '0' } };
  const { jobsMade } = await whileKillingRunners(testEnv, { wiped: true, spec }, async (rig) => {
    await rig.release('v2', 'web:v2');
    await eventually('the gate to open', async () => (await gatesOf(testEnv, 'v2')) === 0);
    const { pod } = await eventually('the post Job', () => rig.jobOf('web:v2', '-post'), 200_000);
    await rig.createPod('v1', 'web:v1');
    await rig.endPod(pod, 0);
    await rig.postReaches('PostMigrationsSucceeded');
    await rig.noJob();
  });
  expect([jobsMade, await gatesOf(testEnv, 'v1')]).toEqual([2, 1]);
}
