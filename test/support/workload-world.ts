// A World whose pods come from a workload, with a small model of Kubernetes' controllers and of the application's database.
import { ok } from 'node:assert';
import { removedSchema, revisionSchema, whyKept, workloadFrom, workloadRemoving } from '@podtender/migrations';
import { World } from './migrator-world.ts';

const DESIRED = 'deployment.kubernetes.io/desired-replicas';
export const STRATEGIES = ['RollingUpdate', 'MaxUnavailable', 'Recreate', 'StatefulSet'];

const isRunning = (pod) => pod.status !== undefined;
const isLive = (pod) => !pod.metadata.deletionTimestamp;

/** A build is such as `v2/a`: the image, and the ConfigMap that the same deploy brings. */
export class WorkloadWorld extends World {
  /** Oldest rollout first. */
  revisions = [];
  generation = 0;
  rollouts = 0;
  replicas = 2;
  /** A controller that was refused does nothing until something wakes it. */
  backedOff = false;
  /** The builds whose migration has succeeded with their own ConfigMap, in order. */
  schemas = [];
  evicted = [];

  constructor({ strategy = 'RollingUpdate', claims = [], ...options } = {}) {
    super({ tries: 'default', ...options });
    this.strategy = strategy;
    this.claims = claims;
    this.kind = strategy === 'StatefulSet' ? strategy : 'Deployment';
    this.owners = [{ apiVersion: 'apps/v1', kind: this.kind, name: 'web', uid: 'web' }];
  }

  #templateOf(build) {
    const volumes = this.claims.map((name) => ({ name, persistentVolumeClaim: { claimName: name } }));
    const volumeMounts = this.claims.map((name) => ({ name }));
    const containers = [{ name: 'app', image: build.split('/')[0], volumeMounts }];
    return { metadata: { labels: { app: 'web' }, annotations: { build } }, spec: { containers, volumes } };
  }

  deploy(build) {
    if (build === this.build) return this;
    [this.before, this.build] = [this.build, build];
    if (this.strategy !== 'Recreate') this.#revise();
    return this.#changed();
  }

  rollBack() {
    return this.deploy(this.before ?? this.build);
  }

  scale(replicas) {
    this.replicas = replicas;
    const active = this.revisions.filter((revision) => revision.replicas > 0);
    for (const revision of active.length > 0 ? active : this.revisions.slice(-1)) revision.replicas = replicas;
    return this.#changed();
  }

  #changed() {
    this.generation++;
    this.backedOff = false;
    return this;
  }

  get current() {
    return this.revisions.find(({ build }) => build === this.build);
  }

  #revise() {
    const { build, time } = this;
    const revision = this.current ?? {
      build,
      name: `web-${build.replace('/', '')}`,
      replicas: 0,
      time,
      annotations: {},
    };
    revision.number = ++this.rollouts;
    this.revisions = [...this.revisions.filter((each) => each !== revision), revision];
  }

  #podsOf({ build }) {
    return this.pods.filter((pod) => pod.metadata.annotations.build === build);
  }

  #makePod(revision, name = `pod-${this.clock}`) {
    const { metadata, spec } = this.#templateOf(revision.build);
    const owner =
      this.kind === 'StatefulSet'
        ? this.owners[0]
        : { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: revision.name, uid: revision.name };
    const labels = {
      ...metadata.labels,
      'controller-revision-hash': revision.name,
      'pod-template-hash': revision.name.slice(4),
    };
    const own = {
      name,
      uid: `pod-${this.clock++}`,
      creationTimestamp: this.time,
      labels,
      ownerReferences: [{ ...owner, controller: true }],
    };
    const pod = { metadata: { ...metadata, ...own }, spec: { ...spec, initContainers: [] } };
    this.pods.push(this.unheld ? pod : this.inject(pod));
  }

  #objectOf({ name, time, annotations, build, replicas, number }) {
    const ownerReferences = [{ ...this.owners[0], controller: true }];
    const metadata = {
      name,
      uid: name,
      creationTimestamp: time,
      ownerReferences,
      annotations: { ...annotations, [DESIRED]: String(this.replicas) },
    };
    const readyReplicas = this.#podsOf({ build }).filter(isRunning).length;
    const template = this.#templateOf(build);
    return this.kind === 'StatefulSet'
      ? { metadata, data: { spec: { template } }, revision: number }
      : { metadata, spec: { template, replicas }, status: { readyReplicas } };
  }

  /** Brings the snapshot's workload up to date. */
  #publish() {
    const live = this.pods.filter(isLive);
    const status = {
      observedGeneration: this.generation,
      replicas: live.length,
      updatedReplicas: this.#podsOf(this).filter(isLive).length,
      availableReplicas: live.filter((pod) => isRunning(pod) && !this.crashing).length,
    };
    const key = JSON.stringify([status, this.revisions]);
    if (key === this.published) return;
    this.published = key;
    const annotations = { 'deployment.kubernetes.io/revision': String(this.rollouts) };
    const spec = { replicas: this.replicas, strategy: { type: this.strategy }, template: this.#templateOf(this.build) };
    const revisions = this.revisions.map((revision) => revisionSchema.parse(this.#objectOf(revision)));
    const metadata = { name: 'web', uid: 'web', generation: this.generation, annotations };
    this.workloads = [workloadFrom(this.kind, { metadata, spec, status }, revisions)];
  }

  /** Asks the injector, as the API server would. */
  #admits(old, after) {
    this.#publish();
    const removed = removedSchema.parse(old);
    const isStep = workloadRemoving(removed, after && removedSchema.parse(after));
    this.backedOff = Boolean(isStep && whyKept(removed, this.workloads[0], this.migrator));
    return !this.backedOff;
  }

  #scaleDown(revision, replicas) {
    if (
      replicas >= revision.replicas ||
      !this.#admits(this.#objectOf(revision), this.#objectOf({ ...revision, replicas }))
    )
      return;
    if (this.#podsOf(revision).some(isRunning)) this.onOldPodRemoved?.();
    revision.replicas = replicas;
  }

  #syncDeployment() {
    const old = this.revisions.filter((revision) => revision !== this.current);
    if (this.strategy === 'Recreate') {
      for (const revision of old) this.#scaleDown(revision, 0);
      if (old.some((revision) => revision.replicas > 0 || this.#podsOf(revision).length > 0)) return;
      if (this.revisions.at(-1)?.build !== this.build) this.#revise();
    }
    this.current.replicas = this.replicas;
    const serving = (revision) => this.#podsOf(revision).filter((pod) => isLive(pod) && isRunning(pod)).length;
    const needed = this.replicas - serving(this.current) - (this.strategy === 'MaxUnavailable' ? 1 : 0);
    for (const revision of old) this.#scaleDown(revision, serving(revision) > 0 ? Math.max(0, needed) : 0);
  }

  #syncReplicaSets() {
    for (const revision of this.revisions) {
      const pods = this.#podsOf(revision).filter(isLive);
      for (let count = pods.length; count < revision.replicas; count++) this.#makePod(revision);
      for (const pod of pods.slice(revision.replicas)) pod.metadata.deletionTimestamp = this.time;
    }
  }

  /** OrderedReady: it stops at the first pod that is not Ready. */
  #syncStatefulSet() {
    const podAt = (place) => this.pods.find(({ metadata }) => metadata.name === `web-${place}`);
    for (let place = 0; place < this.replicas; place++) {
      const pod = podAt(place);
      if (!pod) return this.#makePod(this.current, `web-${place}`);
      if (!isRunning(pod) || !isLive(pod)) return;
    }
    const ordered = this.pods.toSorted((a, b) => b.metadata.name.localeCompare(a.metadata.name));
    const surplus = ordered.find(({ metadata }) => Number(metadata.name.slice(4)) >= this.replicas);
    const next = surplus ?? ordered.find((pod) => pod.metadata.annotations.build !== this.build);
    if (!next || !isLive(next)) return;
    const admitted = this.#admits(next);
    ok(admitted || !surplus, 'a scale-down was refused');
    if (admitted && !surplus) this.onOldPodRemoved?.();
    if (admitted) next.metadata.deletionTimestamp = this.time;
  }

  /** One turn of the controllers. */
  sync() {
    if (!this.backedOff && this.kind === 'StatefulSet') this.#syncStatefulSet();
    if (!this.backedOff && this.kind === 'Deployment') this.#syncDeployment();
    if (this.kind === 'Deployment') this.#syncReplicaSets();
    return this;
  }

  /** One turn of the kubelet. */
  serve() {
    const before = this.pods.length;
    this.pods = this.pods.filter(isLive);
    if (this.kind === 'StatefulSet' && this.pods.length < before) this.backedOff = false;
    return super.serve();
  }

  killPod(index = 0) {
    const pod = this.pods[index % this.pods.length];
    if (pod) pod.metadata.deletionTimestamp = this.time;
    return this;
  }

  /** The Job reads the ConfigMap when its container starts. */
  begin(which = 'job', state) {
    if (this[which] && !this[which].spec.suspend) this[which].configMap ??= this.build;
    return super.begin(which, state);
  }

  end(type, which = 'job', ...more) {
    const job = this[which];
    const isRunning = job && !job.spec.suspend && !job.status;
    super.end(type, which, ...more);
    if (isRunning && which === 'job' && type === 'Complete' && job.configMap.startsWith(`${job.order.release}/`))
      this.schemas.push(job.configMap);
    return this;
  }

  takeRolloutStep(step) {
    if (step.action !== 'resume') {
      this.evicted.push(step.pod.metadata.annotations.build);
      step.pod.metadata.deletionTimestamp = this.time;
      return;
    }
    const { annotations } =
      this.revisions.find(({ name }) => name === step.name) ??
      this.pods.find(({ metadata }) => metadata.name === step.name).metadata;
    annotations['podtender.io/rollout-resumed'] = step.token;
    this.backedOff = false;
  }

  pass(writes) {
    this.#publish();
    return super.pass(writes);
  }

  get picture() {
    const pods = this.pods.map((pod) => [pod.metadata.uid, isLive(pod), isRunning(pod)]);
    return JSON.stringify([pods, this.revisions, this.backedOff]);
  }

  /** Lets the controllers, the runner and the kubelet work until nothing moves. */
  converge() {
    for (let before, turns = 0; before !== (before = this.picture); turns++) {
      ok(turns < 30, 'the rollout goes round in circles');
      this.sync().settle().serve();
    }
    return this;
  }

  /** Ends each try in turn, and waits for the next. */
  tries(...outcomes) {
    for (const outcome of outcomes) this.converge().end(outcome).settle().tick(60_000);
    return this.converge();
  }

  /** The builds of the pods that run. */
  get builds() {
    return this.pods.filter((pod) => isRunning(pod) && isLive(pod)).map(({ metadata }) => metadata.annotations.build);
  }
}
