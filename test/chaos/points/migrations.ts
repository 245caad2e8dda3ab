import { ok } from 'node:assert';
import { GATED, KEEP_NO_JOB, Migrations, webPod } from '../../support/migrations.ts';
import { eventually } from '../../support/test-env.ts';

const isHeld = ({ spec }) => spec.schedulingGates?.length > 0;

/** The real Job controller makes the Jobs' pods, and this is their kubelet. It notes what has run. */
class Releases {
  /** The name of the pod that has run each migration or post step. */
  ran = new Map();
  migrated = new Set(['web:v1']);
  wanted = 'web:v2';
  fenced = false;

  constructor(rig, name, failing) {
    Object.assign(this, { rig, name, failing, testEnv: rig.testEnv });
  }

  createPod(suffix, image) {
    return this.rig.createPod(this.name + suffix, image, { labels: { app: this.name } });
  }

  /** Checks what must always hold, and gives the application's pods. */
  async step() {
    const { items } = await this.testEnv.api('GET', this.testEnv.pods);
    const own = items.filter(({ metadata }) => metadata.name.startsWith(this.name));
    const [ofJobs, pods] = [true, false].map((owned) =>
      own.filter(({ metadata }) => Boolean(metadata.labels['job-name']) === owned),
    );
    for (const { image } of pods.filter((pod) => !isHeld(pod)).map(({ spec }) => spec.containers[0])) {
      ok(this.migrated.has(image), `a pod of ${image} was let go before its migration`);
      ok(
        !this.fenced || image === this.wanted,
        `a pod of ${image} was let go after the post step of ${this.wanted} began`,
      );
    }
    const running = ofJobs.filter(({ status }) => status.phase === 'Pending');
    ok(!this.exclusive || running.length === 0 || pods.every(isHeld), 'an exclusive migration ran beside a pod');
    for (const pod of running) await this.#run(pod);
    return (this.pods = pods);
  }

  /** A pod runs from the look that finds it until the next. */
  async #run(pod) {
    const [{ image, command }] = pod.spec.containers;
    const work = `${command[0]} ${image}`;
    const earlier = this.ran.get(work);
    ok((earlier ?? pod.metadata.name) === pod.metadata.name, `${work} was run twice`);
    this.ran.set(work, pod.metadata.name);
    this.fenced ||= command[0] === 'contract';
    if (!earlier) return;
    if (image !== this.failing) this.migrated.add(image);
    await this.rig.endPod(pod, image === this.failing ? 1 : 0).catch(() => undefined);
  }

  async state() {
    const [{ status }, jobs] = await Promise.all([this.rig.migrator(this.name), this.rig.allJobs()]);
    const entry = status.history.find(({ release }) => release === this.wanted);
    return {
      conditions: status.conditions.map(({ type, status }) => `${type} ${status}`).sort(),
      results: [entry.result, entry.post?.state],
      jobs: jobs.filter(({ metadata }) => metadata.name.startsWith(this.name)).length,
      held: this.pods.map(isHeld),
    };
  }
}

/** `meanwhile` is what the user does at each look. */
function scenario({ spec, failing, meanwhile, held, endsWith, remakes = false, weight }) {
  return {
    weight,
    remakes,
    async prepare({ rig, testEnv }, name) {
      const annotations = { ...GATED, ...KEEP_NO_JOB, 'podtender.io/job-backoff-limit': '0' };
      await rig.createMigrator({
        name,
        annotations,
        migrated: 'web:v1',
        spec: { selector: { matchLabels: { app: name } }, ...spec },
      });
      const releases = new Releases(rig, name, failing);
      return {
        begin: () => releases.createPod('', releases.wanted),
        async remake() {
          await testEnv.deletePod(name);
          await releases.createPod('', (releases.wanted += '.1'));
        },
        step: () => releases.step().then((pods) => meanwhile?.(releases, pods)),
        state: () => releases.state(),
        isOver: (state) =>
          state.jobs === 0 &&
          state.held.join() === held.join() &&
          (!endsWith || state.conditions.includes(endsWith)) &&
          state.results.join() === ['Succeeded', spec && 'Succeeded'].join(),
        async end() {
          await testEnv.api('DELETE', `${rig.migrators}/${name}`);
          await testEnv.api('DELETE', `${testEnv.pods}?gracePeriodSeconds=0`);
        },
      };
    },
  };
}

/** A workload of one pod goes from `first` to web:v2. The real controller and the injector decide when its old pod goes. */
function rollout({ plural, spec, first, prepared, exclusive }) {
  return {
    weight: 1,
    async prepare({ rig, testEnv }, name) {
      const selector = { matchLabels: { app: name } };
      const annotations = { ...GATED, ...KEEP_NO_JOB, 'podtender.io/job-backoff-limit': '0' };
      await rig.createMigrator({ name, annotations, migrated: 'web:v1', spec: { selector, exclusive } });
      const releases = new Releases(rig, name, 'web:broken');
      const templateOf = (image) => webPod(image, { labels: { app: name } });
      const path = `${rig.apps}/${plural}`;
      await testEnv.api('POST', path, { metadata: { name }, spec: { selector, template: templateOf(first), ...spec } });
      await eventually(`${name} to be prepared`, async () => prepared(await releases.step(), rig, name));
      const [{ metadata: old }] = releases.pods;
      releases.exclusive = exclusive;
      return {
        begin: () => testEnv.api('PATCH', `${path}/${name}`, { spec: { template: templateOf(releases.wanted) } }),
        async step() {
          const isKept = (await releases.step()).some(({ metadata }) => metadata.uid === old.uid);
          ok(
            isKept || exclusive || first !== 'web:v1' || releases.migrated.has(releases.wanted),
            'the old pod went before the migration',
          );
        },
        state: async () => ({
          ...(await releases.state()),
          images: releases.pods.map((pod) => pod.spec.containers[0].image),
        }),
        isOver: ({ jobs, held, images }) => jobs === 0 && held.join() === 'false' && images.join() === 'web:v2',
        async end() {
          await testEnv.api('DELETE', `${path}/${name}`);
          await testEnv.api('DELETE', `${rig.migrators}/${name}`);
          await testEnv.api('DELETE', `${testEnv.pods}?gracePeriodSeconds=0`);
        },
      };
    },
  };
}

async function servesMigrated([pod], rig, name) {
  await rig.serve(pod);
  const { history, podsToReplace } = (await rig.migrator(name)).status;
  // A pod that the injector admitted on the seeded status, before it knew of revisions, is replaced after the first migration.
  const stays = !podsToReplace && !(await rig.testEnv.getPod(pod.metadata.name)).metadata.deletionTimestamp;
  return stays && history[0].revisions.includes(pod.metadata.ownerReferences[0].name);
}

export const MIGRATIONS = {
  service: 'migration-runner',
  leads: true,
  lanes: 6,
  async prepare({ testEnv }) {
    const rig = await new Migrations(testEnv).start({ runner: false });
    // So that the namespace's webhook stays as it is between runs.
    await rig.createMigrator();
    return { rig, settings: { namespaces: testEnv.namespace, leaseDuration: '60s', admissionWait: '1s' } };
  },
  scenarios: {
    migration: scenario({ held: [false], remakes: true, weight: 4 }),
    'failed-migration': scenario({
      failing: 'web:v2',
      held: [true, false],
      weight: 2,
      async meanwhile(releases, pods) {
        const { status } = await releases.rig.migrator(releases.name);
        if (pods.length === 1 && status.history?.some(({ result }) => result === 'Failed'))
          await releases.createPod('-next', (releases.wanted = 'web:v3'));
      },
    }),
    recreate: rollout({
      plural: 'deployments',
      spec: { strategy: { type: 'Recreate' } },
      first: 'web:v1',
      prepared: servesMigrated,
    }),
    exclusive: rollout({
      plural: 'deployments',
      spec: { strategy: { type: 'Recreate' } },
      first: 'web:v1',
      prepared: servesMigrated,
      exclusive: true,
    }),
    'held-stateful-pod': rollout({
      plural: 'statefulsets',
      first: 'web:broken',
      prepared: async (_, rig, name) => (await rig.migrator(name)).status.history[0].result === 'Failed',
    }),
    'post-step': scenario({
      spec: { post: { command: ['contract'], delay: '0' } },
      held: [false, true],
      // The runner may hear of the fenced pod only after the post step has ended.
      endsWith: 'Stalled True',
      weight: 2,
      async meanwhile(releases, [pod, rollback]) {
        if (!isHeld(pod) && pod.status.phase === 'Pending') await releases.rig.serve(pod);
        if (releases.fenced && !rollback) await releases.createPod('-rollback', 'web:v1');
      },
    }),
  },
};

export const WEBHOOKS = {
  service: 'injector',
  lanes: 1,
  async prepare({ testEnv }) {
    const rig = await new Migrations(testEnv).register();
    await Promise.all([rig.startWatcher(), rig.createMigrator()]);
    return { rig, settings: { ...rig.settings, webhookSyncInterval: '300ms' } };
  },
  scenarios: {
    'lost-certificate': {
      async prepare({ rig, testEnv }) {
        const secret = `/api/v1/namespaces/${testEnv.ownNamespace}/secrets/${rig.settings.certSecret}`;
        const isAdmitted = async () => (await rig.dryRun(webPod('web:v1'))).spec.initContainers.length === 1;
        await eventually('the webhook to answer', isAdmitted);
        return {
          begin: () => testEnv.api('PATCH', secret, { data: null }),
          async state() {
            const [{ data }, ...configurations] = await Promise.all(
              [secret, rig.webhookPath('required'), rig.webhookPath('namespaces')].map((path) =>
                testEnv.api('GET', path),
              ),
            );
            const bundles = configurations.flatMap(({ webhooks }) =>
              webhooks.map(({ clientConfig }) => atob(clientConfig.caBundle)),
            );
            const { status } = await rig.post({}, { ca: bundles[0] });
            return {
              keys: Object.keys(data).sort(),
              bundles: new Set(bundles).size,
              answers: status > 0,
              admitted: await isAdmitted(),
            };
          },
          isOver: ({ bundles, admitted }) => bundles === 1 && admitted,
          end() {},
        };
      },
    },
  },
};
