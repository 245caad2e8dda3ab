import {
  entryOf,
  jobHashOf,
  mayStart,
  planFor,
  releaseOf,
  specHashOf,
  startsAtOnce,
  workloadOf,
} from '@podtender/migrations';

const KEPT_BY_OLD_CRD = ['conditions', 'lastSuccessfulMigration'];

/** A Migrator, its pods and its Jobs, on which plans are carried out as the API server would. */
export class World {
  clock = 1_000_000;
  pods = [];
  jobPods = [];
  postJobPods = [];
  workloads = [];
  job;
  postJob;
  /** The release of each migration that was started, in order. */
  started = [];
  /** Every Job that was started, as `release: command`. */
  ran = [];
  notices = new Set();

  constructor({ status, spec, prunes = false, limit = 30, settleMs = 0, drainMs = 0, annotations } = {}) {
    Object.assign(this, { prunes, limits: { historyLimit: limit, settleMs, drainMs } });
    const metadata = { name: 'db', namespace: 'shop', uid: 'm', generation: 1, annotations };
    const defaults = !prunes && { observedGeneration: -1, format: 2 };
    this.migrator = {
      metadata,
      spec: { selector: {}, command: ['expand'], ...spec },
      status: { ...defaults, ...status },
    };
  }

  /** A pod as the injector would pass it now. `owner` is such as `ReplicaSet/web-1`. */
  admit(image, { held, annotations, labels, command, owner } = {}) {
    const [kind, name] = owner?.split('/') ?? [];
    const metadata = {
      name: `pod-${this.clock}`,
      creationTimestamp: new Date((this.clock += 1000)).toISOString(),
      annotations,
      labels: { 'pod-template-hash': '1', ...labels },
      ownerReferences: owner && [{ kind, name, controller: true }],
    };
    const pod = { metadata, spec: { containers: [{ name: 'app', image }], initContainers: [] } };
    if (!(held ?? !startsAtOnce(pod, this.migrator))) return pod;
    pod.spec.initContainers.push({ name: 'migrate-wait-db', command });
    const releases = JSON.stringify({ db: releaseOf(pod, this.migrator.spec) });
    if (!command) metadata.annotations = { ...annotations, 'podtender.io/releases': releases };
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
      if (awaited && !pod.status && !mayStart(this.migrator.status, awaited)) continue;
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
    Object.assign(this.migrator.spec, spec);
    return this;
  }

  tick(ms) {
    this.clock += ms;
    return this;
  }

  /** Starts the Job's container. */
  begin(which = 'job', state = { running: {} }) {
    const metadata = { name: 'job-pod', ownerReferences: [{ uid: this[which]?.metadata.uid }] };
    const phase = state.running ? 'Running' : 'Succeeded';
    if (this[which] && !this[which].spec.suspend && !this[which].status)
      this[`${which}Pods`] = [
        { metadata, spec: {}, status: { phase, containerStatuses: [{ name: 'migrations', state }] } },
      ];
    return this;
  }

  end(type, which = 'job', message) {
    this.begin(which, { terminated: { exitCode: type === 'Failed' ? 1 : 0, message } });
    if (this[which] && !this[which].spec.suspend) this[which].status ??= { conditions: [{ type, status: 'True' }] };
    return this;
  }

  endPost(type = 'Complete', message) {
    return this.end(type, 'postJob', message);
  }

  #take(step) {
    const which = step.post ? 'postJob' : 'job';
    if (step.action === 'create') {
      const annotations = {
        'podtender.io/release': step.release,
        'podtender.io/unstarted': 'true',
        'podtender.io/spec-hash': specHashOf(step.work),
        'podtender.io/job-hash': jobHashOf(this.migrator, step.work),
        'podtender.io/modelled-on': workloadOf(step.template),
        'podtender.io/rerun': step.rerun,
      };
      const name = step.post ? 'db-post' : 'db-migrations';
      const creationTimestamp = new Date(this.clock).toISOString();
      const metadata = {
        name,
        uid: `job-${this.clock++}`,
        annotations,
        creationTimestamp,
        ownerReferences: [{ uid: 'm' }],
      };
      this[which] = { metadata, spec: { suspend: true }, order: step };
    } else if (step.action === 'start') {
      const { release, work } = this[which].order;
      this[which].spec.suspend = false;
      if (!step.post) this.started.push(release);
      this.ran.push(`${release}: ${work.command}`);
    } else if (step.action === 'delete') {
      this.killed ||= !this[which].spec.suspend && !this[which].status;
      [this[which], this[`${which}Pods`]] = [undefined, []];
    }
  }

  /** One pass. A runner that crashes saves the status and takes no step. */
  pass(crashes = false) {
    const before = JSON.stringify(this.migrator.status);
    const { status, step, progress, postProgress, notices } = planFor(this, this.clock, this.limits);
    const saved = Object.entries(status).filter(([field]) => !this.prunes || KEPT_BY_OLD_CRD.includes(field));
    this.migrator.status = JSON.parse(JSON.stringify(Object.fromEntries(saved)));
    Object.assign(this, { progress, postProgress });
    for (const { what } of notices) this.notices.add(what);
    if (crashes) return true;
    this.#take(step);
    return !/^(none|wait)$/.test(step.action) || JSON.stringify(this.migrator.status) !== before;
  }

  settle() {
    for (let passes = 0; this.pass(); passes++) if (passes > 9) throw new Error('the plan goes round in circles');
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
    const jobUID = action === 'retry' ? this.job?.metadata.uid : undefined;
    const request = { id: String(this.clock++), action, release, jobUID };
    this.migrator.metadata.annotations = { 'podtender.io/request': JSON.stringify(request) };
    return this.settle();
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
