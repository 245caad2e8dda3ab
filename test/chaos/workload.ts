// What users do meanwhile. Containers write what they do to one file, which the checks read.
import { sleep } from '@podtender/async';
import { unless } from '@podtender/kube';
import { DEMO_IMAGE } from '@podtender/manifests';
import { randomFor } from './random.ts';
import { NAMESPACE } from './world.ts';

export const PATHS = {
  pods: `/api/v1/namespaces/${NAMESPACE}/pods`,
  persistentvolumeclaims: `/api/v1/namespaces/${NAMESPACE}/persistentvolumeclaims`,
  persistentvolumes: '/api/v1/persistentvolumes',
  'jobs.batch': `/apis/batch/v1/namespaces/${NAMESPACE}/jobs`,
  'migrators.migrations.coderanger.net': `/apis/migrations.coderanger.net/v1beta1/namespaces/${NAMESPACE}/migrators`,
  'runtimeclasses.node.k8s.io': '/apis/node.k8s.io/v1/runtimeclasses',
};
export const DEPLOYMENTS = `/apis/apps/v1/namespaces/${NAMESPACE}/deployments`;
export const APPS = { waiter: 'init-container', gated: 'scheduling-gate' };
/** The application whose Migrator has a post step. */
export const CONTRACTING = 'contracting';

const STEADY = 'steady';

const say = (words) => `echo "${words}" >>/shared/log`;
const MIGRATE = `${say('begin $APP $RELEASE')}; sleep 2; case $RELEASE in bad*) ${say('fail $APP $RELEASE')}; exit 1;; esac; ${say('end $APP $RELEASE')}`;
const CONTRACT = `${say('begin $APP $RELEASE-post')}; sleep 2; ${say('end $APP $RELEASE-post')}`;
/** It goes on saying so until it is killed, some seconds after it was told to stop. */
const KEEP_RUNNING = `while sleep 0.5; do ${say('runs $APP $RELEASE')}; done`;

export class Workload {
  /** Claims by name: `deleted` once that was tried. */
  claims = new Map();
  releases = { waiter: [], gated: [], [CONTRACTING]: [] };
  #count = 0;

  constructor(world, seed, withPost) {
    const post = withPost && { [CONTRACTING]: Object.values(APPS)[seed % 2] };
    Object.assign(this, { world, seed, apps: { ...APPS, ...post } });
  }

  #container(name, script, { env = {}, mounts = [] } = {}) {
    const variables = Object.entries(env).map(([name, value]) => ({ name, value }));
    return {
      name,
      image: DEMO_IMAGE,
      command: ['sh', '-c', script],
      env: [{ name: 'POD', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } }, ...variables],
      volumeMounts: [{ name: 'shared', mountPath: '/shared' }, ...mounts],
    };
  }

  #spec(containers, volumes = []) {
    return {
      terminationGracePeriodSeconds: 1,
      containers,
      volumes: [{ name: 'shared', hostPath: { path: this.world.shared } }, ...volumes],
    };
  }

  #job(name, spec, restartPolicy = 'Never') {
    const metadata = { annotations: { 'migrations.coderanger.net/no-wait': 'true' } };
    const body = {
      metadata: { name },
      spec: { backoffLimit: 20, template: { metadata, spec: { ...spec, restartPolicy } } },
    };
    return this.world.api('POST', PATHS['jobs.batch'], body);
  }

  /** Half of them fail once, and are started again beside the same sidecar. */
  sidecarJob(random) {
    const failsOnce = random.chance(0.5);
    const firstTry = failsOnce ? 'if [ ! -e /shared/$POD ]; then touch /shared/$POD; exit 1; fi; ' : '';
    const app = this.#container('app', `sleep ${random.between(0, 3)}; ${firstTry}${say('done $POD')}`);
    const helper = this.#container('helper', 'until [ -e /tmp/stop ]; do sleep 0.5; done');
    return this.#job(`etl-${++this.#count}`, this.#spec([app, helper]), failsOnce ? 'OnFailure' : 'Never');
  }

  template(app, release) {
    const annotations = { 'migrations.coderanger.net/required': 'true', 'podtender.io/release-id': release };
    const lingers = app === CONTRACTING;
    const script = `${say('start $APP $RELEASE')}; ${lingers ? KEEP_RUNNING : 'exec sleep 3600'}`;
    const container = this.#container('web', script, {
      env: { APP: app, RELEASE: release },
    });
    const spec = { ...this.#spec([container]), ...(lingers && { terminationGracePeriodSeconds: 4 }) };
    return { metadata: { labels: { app }, annotations }, spec };
  }

  async install() {
    await this.#startSteadyWriter();
    for (const [app, waitWith] of Object.entries(this.apps)) {
      const selector = { matchLabels: { app } };
      await this.world.api('POST', PATHS['migrators.migrations.coderanger.net'], {
        apiVersion: 'migrations.coderanger.net/v1beta1',
        kind: 'Migrator',
        metadata: {
          name: app,
          annotations: { 'podtender.io/wait-with': waitWith, 'podtender.io/job-backoff-limit': '0' },
        },
        spec: {
          selector,
          command: ['sh', '-c', MIGRATE],
          ...(app === CONTRACTING && { post: { command: ['sh', '-c', CONTRACT], delay: '0' } }),
        },
      });
      await this.world.api('POST', DEPLOYMENTS, {
        metadata: { name: app },
        spec: { replicas: 2, selector, template: this.template(app, 'first') },
      });
    }
  }

  /** Writes and reads back past the page cache for the whole run, whatever becomes of the disk-server. */
  async #startSteadyWriter() {
    const round =
      'head -c 262144 /dev/urandom >/tmp/data; dd if=/tmp/data of=/disk/data bs=64k oflag=direct conv=notrunc && dd if=/disk/data bs=64k iflag=direct | cmp - /tmp/data';
    const script = `exec 2>/dev/null; while sleep 0.5; do if ${round}; then ${say('verified')}; else ${say('corrupt')}; fi; done`;
    const container = this.#container('app', script, { mounts: [{ name: 'disk', mountPath: '/disk' }] });
    const spec = this.#spec([container], [{ name: 'disk', persistentVolumeClaim: { claimName: STEADY } }]);
    await this.createClaim(STEADY);
    await this.world.api('POST', PATHS.pods, { metadata: { name: STEADY }, spec });
  }

  rollOut(app, release) {
    this.releases[app].push(release);
    return this.world.api('PATCH', `${DEPLOYMENTS}/${app}`, { spec: { template: this.template(app, release) } });
  }

  /** A new release, a broken one, or a rollback. */
  rollout(random) {
    const app = random.pick(Object.keys(APPS));
    const number = ++this.#count;
    return this.rollOut(
      app,
      random.pick([`r${number}`, `r${number}`, `bad${number}`, random.pick(['first', ...this.releases[app]])]),
    );
  }

  /** Rollbacks fall before the fence, while it goes up, and after the step. */
  async contractingRollout(random) {
    const before = this.releases[CONTRACTING].at(-1) ?? 'first';
    const release = `r${++this.#count}`;
    await this.rollOut(CONTRACTING, release);
    await sleep(random.between(10_000, 35_000));
    await this.rollOut(CONTRACTING, before);
    await sleep(random.between(2000, 8000));
    await this.rollOut(CONTRACTING, release);
  }

  onClaim(verb, claim, script, more) {
    const container = this.#container('app', script, { mounts: [{ name: 'disk', mountPath: '/disk' }] });
    return this.#job(`${verb}-${claim}`, {
      ...this.#spec([container], [{ name: 'disk', persistentVolumeClaim: { claimName: claim } }]),
      ...more,
    });
  }

  write(name, more) {
    return this.onClaim(
      'write',
      name,
      `echo ${name} >/disk/name && sync /disk/name /disk && ${say(`wrote ${name}`)}`,
      more,
    );
  }

  read(claim) {
    return this.onClaim(
      'read',
      claim,
      say(`read ${claim} $(cat /disk/name)`).replace('$(', () => '$$('),
    );
  }

  async createClaim(name) {
    const spec = {
      storageClassName: 'pool',
      accessModes: ['ReadWriteOnce'],
      resources: { requests: { storage: '1Gi' } },
    };
    await this.world.api('POST', PATHS.persistentvolumeclaims, { metadata: { name }, spec });
  }

  async deleteClaim(name, byChoice = true) {
    this.claims.get(name).deleted = byChoice;
    await unless(this.world.api('DELETE', `${PATHS['jobs.batch']}/write-${name}?propagationPolicy=Background`), 404);
    await unless(this.world.api('DELETE', `${PATHS.persistentvolumeclaims}/${name}`), 404);
  }

  async claim(random) {
    const kept = [...this.claims].filter(([, { deleted }]) => !deleted).map(([name]) => name);
    if (kept.length > 3 || (kept.length > 1 && random.chance(0.3))) return this.deleteClaim(random.pick(kept));
    const name = `disk-${++this.#count}`;
    this.claims.set(name, {});
    this.world.note(`claim ${name}`);
    await this.createClaim(name);
    if (random.chance(0.15)) return this.deleteClaim(name);
    return this.write(name);
  }

  /** Pods that no node runs come, change and go, under names that are used again. */
  async churn(random) {
    const name = `churn-${random.between(1, 40)}`;
    const path = `${PATHS.pods}/${name}`;
    const action = random.pick(['create', 'create', 'status', 'delete', 'class']);
    const group = `app-${random.between(1, 6)}`;
    const phase = random.pick(['Running', 'Succeeded', 'Failed']);
    if (action === 'status') return this.world.api('PATCH', `${path}/status`, { status: { phase } });
    if (action === 'delete') return this.world.api('DELETE', `${path}?gracePeriodSeconds=0`);
    if (action === 'class') {
      const classes = PATHS['runtimeclasses.node.k8s.io'];
      await unless(this.world.api('POST', classes, { metadata: { name: group }, handler: 'runc' }), 409);
      return this.world.api('PATCH', `${classes}/${group}`, { scheduling: { nodeSelector: { pool: name } } });
    }
    const spec = { schedulerName: 'none', containers: [{ name: 'app', image: 'app:1' }] };
    return this.world.api('POST', PATHS.pods, { metadata: { name, labels: { applicationId: group } }, spec });
  }

  /** A call that fails is not tried again: a user's may fail too. */
  async run(signal) {
    const pauses = { sidecarJob: 10_000, rollout: 12_000, claim: 15_000, churn: 300 };
    if (CONTRACTING in this.apps) pauses.contractingRollout = 20_000;
    const loops = Object.entries(pauses).map(async ([step, ms]) => {
      const random = randomFor(this.seed, step);
      while (!signal.aborted) {
        await this[step](random).catch(() => undefined);
        await sleep(random.between(ms / 2, ms * 1.5), signal);
      }
    });
    await Promise.all(loops);
  }
}
