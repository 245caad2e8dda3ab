import https from 'node:https';
import { text } from 'node:stream/consumers';
import { unless } from '@podtender/kube';
import { freePort, reachHost, registerInjector } from '@podtender/sandbox';
import { eventually, podtender, PODTENDER } from './test-env.ts';

export const REQUIRED = { 'migrations.coderanger.net/required': 'true' };
export const GATED = { 'podtender.io/wait-with': 'scheduling-gate' };
/** A finished Job is deleted at once. */
export const KEEP_NO_JOB = { 'podtender.io/keep-job': '0' };
const WEBHOOKS = '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations';

export function review(namespace, object, request = {}) {
  const asked = { uid: 'u-1', operation: 'CREATE', kind: { group: '', version: 'v1', kind: 'Pod' }, namespace, object };
  return { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request: { ...asked, ...request } };
}

export function webPod(image, { annotations, labels = { app: 'web' }, spec } = {}) {
  // No scheduler takes it, so only the test changes its status.
  return {
    metadata: { labels, annotations },
    spec: { schedulerName: 'none', containers: [{ name: 'app', image }], ...spec },
  };
}

/** The injector and the runner around a test's namespace, where the API server calls the real webhook. */
export class Migrations {
  constructor(testEnv) {
    this.testEnv = testEnv;
    this.namespace = testEnv.namespace;
    this.migrators = `/apis/migrations.coderanger.net/v1beta1/namespaces/${testEnv.namespace}/migrators`;
    this.jobs = `/apis/batch/v1/namespaces/${testEnv.namespace}/jobs`;
    this.apps = `/apis/apps/v1/namespaces/${testEnv.namespace}`;
  }

  async register(namespaces = [this.namespace]) {
    const { testEnv } = this;
    [this.port, this.waiterPort] = [await freePort(), await freePort()];
    await testEnv.addNamespace(testEnv.ownNamespace);
    const registered = await registerInjector(testEnv.kube, {
      ownNamespace: testEnv.ownNamespace,
      port: this.port,
      namespaces,
    });
    this.settings = {
      ...registered,
      namespaces: namespaces.join(),
      webhookPort: this.port,
      waiterPort: this.waiterPort,
    };
    const forwarder =
      testEnv.cluster.hasNode && (await reachHost(testEnv.workDir.processes, testEnv.cluster.dir, this.port));
    testEnv.afterwards(async () => {
      if (forwarder) forwarder.close();
      for (const end of ['required', 'namespaces']) await unless(testEnv.api('DELETE', this.webhookPath(end)), 404);
      await testEnv.api('DELETE', this.migrators);
    });
    return this;
  }

  webhookPath(end) {
    return `${WEBHOOKS}/${this.settings.webhookName}-${end}`;
  }

  startWatcher() {
    return this.testEnv.start(
      'watcher',
      { services: 'injector,migration-runner', namespaces: this.settings.namespaces },
      { direct: true },
    );
  }

  startInjector(settings, options = { direct: true }) {
    return this.testEnv.start('injector', { ...this.settings, ...settings }, options);
  }

  async startRunner(settings, options) {
    return (this.runner = await this.testEnv.start('migration-runner', settings, options));
  }

  async start({ injector, runner } = {}) {
    await this.register();
    [this.watcher, this.injector] = await Promise.all([
      this.startWatcher(),
      this.startInjector(injector),
      runner !== false && this.startRunner(runner),
    ]);
    await Promise.all([this.injector.ready(), this.runner?.ready()]);
    return this;
  }

  /** Also waits until the API server's pods get what the injector makes of it. */
  async createMigrator({ name = 'db', spec, annotations, labels, migrated } = {}) {
    const body = {
      apiVersion: 'migrations.coderanger.net/v1beta1',
      kind: 'Migrator',
      metadata: { name, annotations, labels },
      spec: { selector: { matchLabels: { app: 'web' } }, command: ['migrate'], ...spec },
    };
    await this.testEnv.api('POST', this.migrators, body);
    if (migrated) await this.markMigrated(migrated, name);
    if (!this.injector) return;
    const labelled = spec?.releaseLabel && { [spec.releaseLabel]: 'probe' };
    const probe = webPod('probe:1', { labels: { ...body.spec.selector.matchLabels, ...labelled } });
    await eventually(`the injector to know ${name}`, async () => {
      if (migrated && (await this.ask('/api/ready', migrated, name)).text !== 'true') return false;
      return name in JSON.parse((await this.dryRun(probe)).metadata.annotations['podtender.io/releases']);
    });
  }

  markMigrated(release, name = 'db') {
    return this.testEnv.api('PATCH', `${this.migrators}/${name}/status`, {
      status: { lastSuccessfulMigration: release },
    });
  }

  dryRun(pod, namespace = this.namespace) {
    return this.testEnv.api('POST', `/api/v1/namespaces/${namespace}/pods?dryRun=All`, {
      ...pod,
      metadata: { generateName: 'web-', ...pod.metadata },
    });
  }

  createPod(name, image, options) {
    const pod = webPod(image, options);
    return this.testEnv.api('POST', this.testEnv.pods, { ...pod, metadata: { name, ...pod.metadata } });
  }

  createWorkload(kind, template, spec) {
    const body = { metadata: { name: 'web' }, spec: { selector: { matchLabels: { app: 'web' } }, template, ...spec } };
    return this.testEnv.api('POST', `${this.apps}/${kind}`, body);
  }

  migrator(name = 'db') {
    return this.testEnv.api('GET', `${this.migrators}/${name}`);
  }

  /** Waits for the condition MigrationsReady to have this reason, and gives it with the status. */
  reaches(reason, release, name = 'db') {
    return eventually(`${name} to reach ${reason} ${release ?? ''}`, async () => {
      const { status } = await this.migrator(name);
      const condition = status.conditions.find(({ type }) => type === 'MigrationsReady');
      if (condition.reason === reason && (!release || status.release === release)) return { ...status, ...condition };
      throw new Error(JSON.stringify(status));
    });
  }

  /** The same for PostMigrationsReady. */
  postReaches(reason, words = '') {
    return eventually(`the post step to reach ${reason} ${words}`, async () => {
      const { status } = await this.migrator();
      const condition = status.conditions.find(({ type }) => type === 'PostMigrationsReady');
      if (condition?.reason === reason && condition.message.includes(words)) return { ...status, ...condition };
      throw new Error(JSON.stringify(status));
    });
  }

  /** Waits for the condition MigrationsReady to say this. */
  says(words) {
    return eventually(`the Migrator to say ${words}`, async () => {
      const { message } = (await this.migrator()).status.conditions.find(({ type }) => type === 'MigrationsReady');
      if (message.includes(words)) return message;
      throw new Error(message);
    });
  }

  patchSpec(spec) {
    return this.testEnv.api('PATCH', `${this.migrators}/db`, { spec });
  }

  /** Makes a pod Ready as a kubelet would, once its waiters have ended. */
  serve({ metadata, spec }) {
    const statuses = (containers, more) =>
      containers.map(({ name, image }) => ({ name, image, imageID: '', restartCount: 0, ready: true, ...more }));
    return this.testEnv.setStatus(metadata.name, {
      phase: 'Running',
      conditions: [{ type: 'Ready', status: 'True' }],
      initContainerStatuses: statuses(spec.initContainers ?? [], { state: { terminated: { exitCode: 0 } } }),
      containerStatuses: statuses(spec.containers, { state: { running: {} } }),
    });
  }

  /** Makes a pod of a new release, migrates that, and lets the pod serve. */
  async release(name, image, options) {
    const pod = await this.createPod(name, image, options);
    await this.migrate(image);
    return this.serve(pod);
  }

  cli(...args) {
    return podtender([...args, '-n', this.namespace], { KUBECONFIG: this.testEnv.cluster.kubeconfig });
  }

  async allJobs() {
    return (await this.testEnv.api('GET', this.jobs)).items;
  }

  noJob() {
    return eventually('the Job to be gone', async () => (await this.allJobs()).length === 0);
  }

  /** Waits until the Job of this release has a pod that has not ended. */
  jobOf(release, suffix = '-migrations') {
    return eventually(`a pod of the Job ${suffix} for ${release}`, async () => {
      const job = (await this.allJobs()).find(
        ({ metadata }) => metadata.annotations?.['podtender.io/release'] === release && metadata.name.endsWith(suffix),
      );
      const selector = `controller-uid=${job.metadata.uid}`;
      const pod = (await this.testEnv.api('GET', `${this.testEnv.pods}?labelSelector=${selector}`)).items.find(
        ({ status }) => status.phase === 'Pending',
      );
      return pod && { ...job, pod };
    });
  }

  /** Ends the Job's pod as a kubelet would. The real Job controller draws the conclusion. */
  async finish(release, exitCode = 0) {
    const job = await this.jobOf(release);
    await this.endPod(job.pod, exitCode);
    return job;
  }

  endPod({ metadata }, exitCode, message) {
    const state = { terminated: { exitCode, reason: exitCode ? 'Error' : 'Completed', message } };
    const containerStatuses = [{ name: 'migrations', image: 'x', imageID: '', ready: false, restartCount: 0, state }];
    return this.testEnv.setStatus(metadata.name, { phase: exitCode ? 'Failed' : 'Succeeded', containerStatuses });
  }

  async migrate(release) {
    const job = await this.finish(release);
    await this.reaches('MigrationsSucceeded', release);
    return job;
  }

  /** How many Jobs the runners have made, by the API server's answers. */
  get jobsMade() {
    return this.testEnv.proxy.calls.filter(
      ({ method, path, code }) => method === 'POST' && path === this.jobs && code === 201,
    ).length;
  }

  async ask(path, targetImage, migratorName = 'db') {
    const body = JSON.stringify({ targetImage, migratorNamespace: this.namespace, migratorName });
    const response = await fetch(`http://127.0.0.1:${this.waiterPort}${path}`, { method: 'POST', body });
    return { status: response.status, text: await response.text() };
  }

  /** Runs the waiter with the arguments that a pod's has. */
  startWaiter([command, release, namespace, migrator], address = `127.0.0.1:${this.waiterPort}`) {
    const name = `waiter-${Math.random().toString(36).slice(2)}`;
    const waiter = this.testEnv.workDir.processes.start(
      name,
      [process.execPath, PODTENDER, command, release, namespace, migrator, address],
      { env: {} },
    );
    return Object.assign(waiter, {
      says: (words) => waiter.until(`it to say ${words}`, () => waiter.log().includes(words)),
    });
  }

  /** Posts straight to an injector, on a new connection. */
  post(body, { port = this.port, ca } = {}) {
    return new Promise((resolve, reject) => {
      const options = {
        method: 'POST',
        agent: false,
        ca,
        rejectUnauthorized: Boolean(ca),
        headers: { 'content-type': 'application/json' },
      };
      const request = https.request(`https://127.0.0.1:${port}/mutate-v1-pod`, options, async (response) => {
        const { fingerprint256 } = response.socket.getPeerCertificate();
        resolve({ status: response.statusCode, fingerprint256, ...JSON.parse(await text(response)) });
      });
      request.on('error', reject).end(typeof body === 'string' ? body : JSON.stringify(body));
    });
  }
}

export const waitersOf = (pod) =>
  (pod.spec.initContainers ?? []).filter(({ name }) => name.startsWith('migrate-wait-'));
