import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { sleep, waitFor } from '@podtender/async';
import { Bus, readEvents, scan, StateStore } from '@podtender/bus';
import { connect } from '@podtender/client';
import { stateFilter, syncSubject } from '@podtender/contracts';
import { Kube, unless } from '@podtender/kube';
import { resourcesReadBy, rulesOf } from '@podtender/manifests';
import { apply, freePort, grantAccess, NatsServer, openWorkDir, writeKubeconfig } from '@podtender/sandbox';
import { execa } from 'execa';
import { ApiProxy } from './api-proxy.ts';
import { runWarm } from './warm-cli.ts';

const BINDINGS = '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings';
export const PODTENDER = join(process.cwd(), 'dist', 'podtender.mjs');

/** Looks often at first, and then less, since the polling of many tests would itself keep a core busy. */
export function eventually(what, probe, timeoutMs = 60_000) {
  const began = performance.now();
  let tries = 0;
  const paced = async () => {
    if (tries++ > 0) await sleep(Math.min(300, (performance.now() - began) / 5));
    return probe();
  };
  return waitFor(what, paced, { timeoutMs, intervalMs: 30 });
}

/** The environment of a user who has set nothing of podtender's. Further authorities only slow each start. */
export function cleanEnvironment() {
  const ours = /^(PODTENDER_(?!CACHE_DIR)|NATS_URL|KUBECONFIG|KUBERNETES_|npm_|INIT_CWD|NODE_EXTRA_CA_CERTS)/;
  const isKept = (name) => !ours.test(name) || (name === 'NODE_EXTRA_CA_CERTS' && process.env.BENCH_TLS_DIR);
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => isKept(name)));
}

/** Runs a program to its end, whatever its exit code. */
export async function execute(program, args, { signal, ...options } = {}) {
  const env = { ...cleanEnvironment(), ...options.env };
  const settings = { timeout: 170_000, ...options, env, extendEnv: false, cancelSignal: signal, stdin: 'ignore' };
  const { exitCode, stdout, stderr } = await execa(program, args, {
    ...settings,
    reject: false,
    stripFinalNewline: false,
  });
  return { code: exitCode, stdout, stderr };
}

/** `run` and `sandbox` look after processes, so each gets its own. */
export function podtender(args, env = {}) {
  return ['run', 'sandbox'].includes(args[0])
    ? execute(process.execPath, [PODTENDER, ...args], { env })
    : runWarm(args, { ...cleanEnvironment(), ...env });
}

/** Takes settings by their camel-case names. */
export const flagsFor = (settings) =>
  Object.entries(settings).map(([key, value]) => `--${key.replace(/[A-Z]/g, '-$&').toLowerCase()}=${value}`);

/** Short waits, where the defaults would make tests slow. */
export const BRISK = {
  watcher: { heartbeatInterval: '300ms', retryDelay: '100ms', maxRetryDelay: '1s' },
  'sidecar-unmounter': { retryDelay: '300ms' },
  recovery: { heartbeatInterval: '300ms' },
  diagnoser: { scanInterval: '500ms', openAfter: '1s', resolveAfter: '1s', alertInterval: '1s' },
  'migration-runner': { leaseDuration: '5s', settleTime: '0s', retryDelay: '300ms', admissionWait: '300ms' },
};

/** One test's corner of the shared cluster: its namespaces, its own NATS, and services with exactly their permissions. */
export class TestEnv {
  #started = 0;
  #cleanups = [];
  #spawned = new Set();
  #inProcess = [];
  #abort = new AbortController();
  signal = this.#abort.signal;

  /** Without `startInProcess`, every service is spawned. */
  constructor(cluster, { brisk = true, startInProcess } = {}) {
    this.startInProcess = startInProcess;
    this.cluster = cluster;
    this.brisk = brisk;
    this.namespace = `t-${randomBytes(4).toString('hex')}`;
    this.ownNamespace = `${this.namespace}-own`;
    this.workDir = openWorkDir(join(cluster.dir, 'tests', this.namespace));
    this.kube = new Kube({ name: 'test', kubeconfig: cluster.kubeconfig });
    this.pods = `/api/v1/namespaces/${this.namespace}/pods`;
  }

  async open(natsSettings) {
    await this.addNamespace(this.namespace);
    this.nats = await NatsServer.start(this.workDir, natsSettings);
    this.bus = await Bus.connect({ url: this.nats.url('admin'), name: 'test', timeoutMs: 10_000 });
    this.proxy = await new ApiProxy(this.cluster.endpoint).listen(await freePort());
    return this;
  }

  async close() {
    this.#abort.abort();
    await Promise.all(this.#inProcess.map(({ discard }) => discard()));
    await this.bus?.close();
    await this.workDir.processes.close();
    this.proxy?.close();
    for (const cleanup of this.#cleanups) await cleanup();
    this.kube.close();
  }

  /** Removes its pods at the end, which is what would burden the other tests. */
  async addNamespace(name) {
    await apply(this.kube, { apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
    await apply(this.kube, {
      apiVersion: 'v1',
      kind: 'ServiceAccount',
      metadata: { name: 'default', namespace: name },
    });
    this.#cleanups.push(async () => {
      await this.api('DELETE', `/apis/batch/v1/namespaces/${name}/jobs?propagationPolicy=Background`);
      await this.kube.send({
        method: 'DELETE',
        path: `/api/v1/namespaces/${name}/pods?gracePeriodSeconds=0`,
        timeoutMs: 120_000,
      });
    });
    return name;
  }

  /** Runs `cleanup` once the test's processes have ended. */
  afterwards(cleanup) {
    this.#cleanups.unshift(cleanup);
  }

  keepPods() {
    this.#cleanups = [];
  }

  async api(method, path, body) {
    return JSON.parse(await this.kube.send({ method, path, body }));
  }

  /** Waits until the API server's authorizer knows the new roles, so that tests can count calls. */
  async token(service, watched = ['pods']) {
    const token = await grantAccess(this.kube, { service, ownNamespace: this.ownNamespace, watched });
    // The authorizer reads every ClusterRoleBinding for each request.
    this.#cleanups.push(() => unless(this.api('DELETE', `${BINDINGS}/${this.ownNamespace}:${service}`), 404));
    const [own] = rulesOf(service, { ownNamespace: this.ownNamespace, watched }).own;
    if (!own) return token;
    const user = `system:serviceaccount:${this.ownNamespace}:podtender-${service}`;
    const resourceAttributes = {
      namespace: this.ownNamespace,
      verb: own.verbs[0],
      group: own.apiGroups[0],
      resource: own.resources[0],
      name: own.resourceNames?.[0],
    };
    const review = () =>
      this.api('POST', '/apis/authorization.k8s.io/v1/subjectaccessreviews', { spec: { user, resourceAttributes } });
    await eventually('the roles to take effect', async () => (await review()).status.allowed);
    return token;
  }

  /** From now on these services start as processes of the built product, which the test can kill or pause. */
  spawn(...services) {
    for (const service of services) this.#spawned.add(service);
  }

  /**
   * Starts a service, by its name or as a definition that borrows the name and permissions of one. `settings` are flags by their
   * camel-case names. It calls the API through the proxy.
   */
  async start(definition, settings = {}, { watched, user, direct = false, env } = {}) {
    const service = definition.name ?? definition;
    const name = `${service}-${++this.#started}`;
    const endpoint = direct ? this.cluster.endpoint : { server: `https://127.0.0.1:${this.proxy.port}` };
    const credentials = user ?? {
      token: await this.token(
        service,
        watched ?? [
          ...(settings.resources ?? 'pods').split(','),
          ...resourcesReadBy(settings.services?.split(',') ?? []),
        ],
      ),
    };
    const all = {
      kubeconfig: writeKubeconfig(this.workDir.data(`${name}.kubeconfig`), endpoint, credentials),
      natsUrl: this.nats.url(service),
      ownNamespace: this.ownNamespace,
      ...(service === 'watcher' && { namespaces: this.namespace, resources: 'pods' }),
      ...(['injector', 'migration-runner', 'diagnoser'].includes(service) && { namespaces: this.namespace }),
      ...(this.brisk && BRISK[service]),
      ...settings,
    };
    return this.launch(name, [definition], flagsFor(all), env);
  }

  /** Runs services together, with these flags and variables alone. */
  async launch(name, services, argv, variables) {
    const env = { ...cleanEnvironment(), ...variables };
    const spawns = !this.startInProcess || this.#spawned.has(services[0]);
    const started = spawns
      ? this.workDir.processes.start(name, [process.execPath, PODTENDER, 'run', ...services, ...argv], { env })
      : await this.startInProcess(services, { argv, env, logFile: join(this.workDir.dir, 'logs', `${name}.log`) });
    const addressInLog = () => /"address":"(.+?)"/.exec(started.log())?.[1];
    const address = spawns ? await started.until('its first log line', addressInLog) : addressInLog();
    if (!spawns) this.#inProcess.push(started);
    const http = async (path) => {
      const response = await fetch(address + path);
      return { status: response.status, text: await response.text() };
    };
    const ready = () => eventually(`${name} to be ready`, async () => (await http('/readyz')).status === 200);
    const metric = async (series) =>
      Number(new RegExp(`^podtender_${series}\\S* (.+)$`, 'm').exec((await http('/metrics')).text)?.[1] ?? 0);
    return Object.assign(started, { http, ready, metric });
  }

  /** Kills a leader and frees its Leases, so that the next one need not wait for them. */
  async crash(leader) {
    await leader.stop('SIGKILL');
    await this.freeLeaderLeases();
  }

  async freeLeaderLeases() {
    await this.api(
      'DELETE',
      `/apis/coordination.k8s.io/v1/namespaces/${this.ownNamespace}/leases?labelSelector=!podtender.io/incident,!podtender.io/sidecar-of`,
    );
  }

  /** A pod that no scheduler takes, so that only the test changes it. */
  createPod(name, { labels, annotations, namespace = this.namespace, spec } = {}) {
    return this.api('POST', `/api/v1/namespaces/${namespace}/pods`, {
      metadata: { name, labels, annotations },
      spec: { schedulerName: 'none', containers: [{ name: 'app', image: 'app:1' }], ...spec },
    });
  }

  createPods(...names) {
    return Promise.all(names.map((name) => this.createPod(name)));
  }

  label(name, labels) {
    return this.api('PATCH', `${this.pods}/${name}`, { metadata: { labels } });
  }

  setStatus(name, status) {
    return this.api('PATCH', `${this.pods}/${name}/status`, { status });
  }

  deletePod(name) {
    return this.api('DELETE', `${this.pods}/${name}?gracePeriodSeconds=0`);
  }

  getPod(name) {
    return unless(this.api('GET', `${this.pods}/${name}`), 404);
  }

  /** The stream's messages for a resource, by object name. */
  async states(resource = 'pods') {
    const states = {};
    const onMessage = ({ text, sequence }) => {
      const state = JSON.parse(text);
      states[state.object.metadata.name] = { ...state, sequence };
    };
    await scan(this.bus, { filter: stateFilter(resource), onMessage }, this.signal);
    return states;
  }

  state(name, holds = () => true, resource = 'pods') {
    return eventually(`the state of ${name}`, async () => {
      const state = (await this.states(resource))[name];
      return state && Boolean(holds(state)) && state;
    });
  }

  /** Waits for a checkpoint that was written after this call and that `holds`. */
  checkpoint(holds = ({ synced }) => synced, resource = 'pods', namespace = this.namespace) {
    const since = Date.now();
    return eventually(`a checkpoint of ${resource}`, async () => {
      const message = await new StateStore(this.bus).get(syncSubject(resource, namespace));
      const checkpoint = JSON.parse(message.text);
      if (Date.parse(checkpoint.time) > since && holds(checkpoint))
        return { ...checkpoint, storedAt: message.sequence };
      throw new Error(message.text);
    });
  }

  /** Everything published on a subject from now on, in order. */
  async record(subject = 'podtender.state.>') {
    const messages = [];
    this.bus.connection.subscribe(subject, { callback: (_, message) => messages.push(message.json()) });
    await this.bus.connection.flush();
    return messages;
  }

  busEvents() {
    return readEvents(this.bus, {}, this.signal);
  }

  /** podtender's Kubernetes Events about an object. */
  async kubeEvents(name) {
    const { items } = await this.api(
      'GET',
      `/api/v1/namespaces/${this.namespace}/events?fieldSelector=involvedObject.name=${name}`,
    );
    return items.filter(({ source }) => source.component?.startsWith('podtender-'));
  }

  kubeEvent(name, reason) {
    return eventually(`a ${reason} Event on ${name}`, async () =>
      (await this.kubeEvents(name)).find((event) => event.reason === reason),
    );
  }

  get userEnvironment() {
    return { KUBECONFIG: this.cluster.kubeconfig, NATS_URL: this.nats.url('reader') };
  }

  /** The command line, with the read-only NATS user. */
  cli(...args) {
    return podtender(args, this.userEnvironment);
  }

  /** `podtender/client`, as the read-only user. */
  async client() {
    const client = await connect({ url: this.nats.url('reader'), onTrouble: () => {} });
    this.signal.addEventListener('abort', () => void client.close());
    return client;
  }

  logs() {
    const dir = join(this.workDir.dir, 'logs');
    return readdirSync(dir)
      .map((file) => `--- ${file}\n${readFileSync(join(dir, file), 'utf8').slice(-4000)}`)
      .join('');
  }
}
