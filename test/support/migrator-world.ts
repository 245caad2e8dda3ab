import {
  backupManifest,
  entryOf,
  jobManifest,
  latestOf,
  mayStart,
  migratorSchema,
  planFor,
  releaseOf,
  revisionOf,
  startsAtOnce,
} from '@podtender/migrations';
import { backupSchema, withBackup } from '../../packages/migrations/src/api/backup.ts';

/** What migrations-operator's CRD keeps of a status. */
const KEPT_BY_OLD_CRD = ['conditions', 'lastSuccessfulMigration'];
const CRD_DEFAULTS = { observedGeneration: -1, schemaVersion: 3 };
export const RETRY_DELAY_MS = 10_000;

const asStored = (value) => JSON.parse(JSON.stringify(value));

/** A Migrator, its pods and its Jobs, on which plans are carried out as the API server would. */
export class World {
  clock = 1_000_000;
  pods = [];
  jobPods = [];
  postJobPods = [];
  workloads = [];
  owners = [];
  accessModes = {};
  warnings = [];
  /** What the post step finds in the rest of the namespace. */
  namespace = { pods: [], sources: [], controllers: [] };
  job;
  postJob;
  /** The release of each migration that was started, in order. */
  started = [];
  /** Every Job that was started, as `release: command`. */
  ran = [];
  notices = new Set();

  /** One try, unless the spec says otherwise, so that a failure is final. */
  constructor({ status, spec, prunes = false, limit = 30, settleMs = 0, drainMs = 0, tries = 1 } = {}) {
    Object.assign(this, { prunes, limits: { historyLimit: limit, settleMs, drainMs, retryDelayMs: RETRY_DELAY_MS } });
    const annotations = tries === 'default' ? {} : { 'podtender.io/job-backoff-limit': String(tries - 1) };
    this.stored = {
      metadata: { name: 'db', namespace: 'shop', generation: 1, annotations },
      spec: { selector: {}, command: ['expand'], ...spec },
    };
    this.recreate(status);
  }

  /** Deletes the Migrator, and so its Jobs, and makes it again. */
  recreate(status) {
    Object.assign(this.stored.metadata, { uid: `m-${this.clock++}`, creationTimestamp: this.time });
    Object.assign(this, { job: undefined, postJob: undefined, jobPods: [], postJobPods: [] });
    return this.#store({ ...(!this.prunes && CRD_DEFAULTS), ...status });
  }

  #store(status = this.stored.status) {
    this.stored.status = status;
    this.migrator = migratorSchema.parse(this.stored);
    return this;
  }

  get time() {
    return new Date(this.clock).toISOString();
  }

  /** A pod as the injector would pass it now. `owner` is such as `ReplicaSet/web-1`. */
  admit(image, { held, annotations, labels, command, owner } = {}) {
    const [kind, name] = owner?.split('/') ?? [];
    const metadata = {
      name: `pod-${this.clock}`,
      uid: `pod-${this.clock}`,
      creationTimestamp: new Date((this.clock += 1000)).toISOString(),
      annotations,
      labels: { 'pod-template-hash': '1', ...labels },
      ownerReferences: owner && [{ kind, name, controller: true }],
    };
    const pod = { metadata, spec: { containers: [{ name: 'app', image }], initContainers: [] } };
    return this.inject(pod, held, command);
  }

  inject(pod, held, command) {
    const { metadata } = pod;
    if (!(held ?? !startsAtOnce(pod, this.migrator))) return pod;
    pod.spec.initContainers.push({ name: 'migrate-wait-db', command });
    const releases = JSON.stringify({ db: releaseOf(pod, this.migrator.spec) });
    if (!command) metadata.annotations = { ...metadata.annotations, 'podtender.io/releases': releases };
    return pod;
  }

  add(image, options) {
    this.pods.push(this.admit(image, options));
    return this;
  }

  /** Starts every pod that nothing holds. */
  serve() {
    for (const pod of this.pods) {
      const awaited = JSON.parse(pod.metadata.annotations?.['podtender.io/releases'] ?? '{}').db;
      if (awaited && !pod.status && !mayStart(this.migrator.status, awaited, revisionOf(pod))) continue;
      const initContainerStatuses = [{ name: 'migrate-wait-db', state: { terminated: { exitCode: 0 } } }];
      pod.status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }], initContainerStatuses };
    }
    return this;
  }

  /** The images of the pods that run. */
  get serving() {
    return this.pods.flatMap(({ spec, status }) => (status ? spec.containers[0].image : []));
  }

  terminate(image) {
    for (const { metadata, spec } of this.pods)
      if (spec.containers[0].image === image) metadata.deletionTimestamp = 'now';
    return this;
  }

  remove(image) {
    this.pods = this.pods.filter(({ spec }) => spec.containers[0].image !== image);
    return this;
  }

  change(spec) {
    Object.assign(this.stored.spec, spec);
    return this.#store();
  }

  tick(ms) {
    this.clock += ms;
    return this;
  }

  /** Starts the Job's container. */
  begin(which = 'job', state = { running: {} }) {
    const metadata = { name: 'job-pod', ownerReferences: [{ uid: this[which]?.metadata.uid }] };
    const phase = state.running ? 'Running' : state.terminated.exitCode ? 'Failed' : 'Succeeded';
    if (this[which] && !this[which].spec.suspend && !this[which].status)
      this[`${which}Pods`] = [
        { metadata, spec: { containers: [] }, status: { phase, containerStatuses: [{ name: 'migrations', state }] } },
      ];
    return this;
  }

  end(type, which = 'job', message, reason) {
    this.begin(which, { terminated: { exitCode: type === 'Failed' ? 1 : 0, message } });
    if (this[which] && !this[which].spec.suspend)
      this[which].status ??= { conditions: [{ type, reason, status: 'True' }] };
    return this;
  }

  endPost(type = 'Complete', message) {
    return this.end(type, 'postJob', message);
  }

  #take(step) {
    const which = step.post ? 'postJob' : 'job';
    if (step.action === 'create') {
      const inherit = { inheritLabels: [], inheritAnnotations: [] };
      const { migrator, accessModes } = this;
      const job = asStored(jobManifest({ ...step, post: Boolean(step.post), migrator, accessModes, inherit }));
      Object.assign(job.metadata, { uid: `job-${this.clock++}`, creationTimestamp: this.time });
      this[which] = { ...job, order: step };
    } else if (step.action === 'start') {
      this.start(which);
    } else if (step.action === 'delete') {
      this.killed ||= this[`${which}Pods`].some(({ status }) => status?.phase === 'Running');
      [this[which], this[`${which}Pods`]] = [undefined, []];
    }
  }

  start(which) {
    const { release, work } = this[which].order;
    this[which].spec.suspend = false;
    if (which === 'job') this.started.push(release);
    this.ran.push(`${release}: ${work.command}`);
    return this;
  }

  /** Carries out a step on a pod or a ReplicaSet. */
  takeRolloutStep() {}

  /** One pass. A runner that crashes makes only so many of its writes: the status, the backup, and then the steps. */
  pass(writes = Infinity) {
    const [before, backupBefore] = [this.migrator, this.backup];
    const migrator = withBackup(this.migrator, this.backup, this.owners);
    const neighbours = latestOf(migrator.status)?.post?.state === 'Waiting' ? this.namespace : undefined;
    const plan = planFor({ ...this, migrator, neighbours }, this.clock, this.limits);
    const { owners, backup } = this;
    const saved = Object.entries({ ...CRD_DEFAULTS, ...plan.status }).filter(
      ([field]) => !this.prunes || KEPT_BY_OLD_CRD.includes(field),
    );
    const text = JSON.stringify(Object.fromEntries(saved));
    if (text !== JSON.stringify(this.stored.status)) this.#store(JSON.parse(text));
    Object.assign(this, { progress: plan.progress, postProgress: plan.postProgress });
    for (const { what } of plan.notices) this.notices.add(what);
    const manifest = writes > 1 && backupManifest(migrator, plan.status, owners, backup);
    if (manifest) this.backup = backupSchema.parse({ metadata: { ...manifest.metadata, uid: 'backup' } });
    if (writes <= 2) return true;
    for (const step of plan.rollouts) this.takeRolloutStep(step);
    this.#take(plan.step);
    const isIdle = plan.step.action === 'none' || plan.step.ms > 0;
    return !isIdle || this.migrator !== before || this.backup !== backupBefore;
  }

  settle() {
    for (let passes = 0; this.pass(); passes++) if (passes > 12) throw new Error('the plan goes round in circles');
    return this;
  }

  run(...outcomes) {
    for (const outcome of outcomes) this.settle().end(outcome);
    return this.settle();
  }

  /** A new pod, its migration, and its start. */
  release(image, options) {
    return this.add(image, options).run('Complete').serve().settle();
  }

  ask(action, release) {
    const request = { id: String(this.clock++), action, release };
    this.stored.metadata.annotations['podtender.io/request'] = JSON.stringify(request);
    return this.#store().settle();
  }

  entry(release) {
    return entryOf(this.migrator.status, release);
  }

  condition(type) {
    return this.migrator.status.conditions.find((each) => each.type === type);
  }

  get says() {
    return `${this.progress.reason} ${this.progress.release}`;
  }
}
