import { once } from 'node:events';
import { appendFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { serviceWithKey } from '@podtender/azure-disks';
import { Bus } from '@podtender/bus';
import { isNodeService, resourcesReadBy, SERVICE_NAMES } from '@podtender/manifests';
import {
  apply,
  Azurite,
  FakeResourceManager,
  FIRST_NODE,
  freePort,
  grantAccess,
  inNode,
  openWorkDir,
  PREPARATIONS,
  reachHost,
  startCluster,
  writeKubeconfig,
} from '@podtender/sandbox';
import { favourNode } from '../support/shared-cluster.ts';
import { ApiProxy } from '../support/api-proxy.ts';
import { BlobProxy } from '../support/blob-proxy.ts';
import { cleanEnvironment, eventually } from '../support/test-env.ts';
import { NatsCluster } from './nats-cluster.ts';

export const NAMESPACE = 'chaos';
export const OWN_NAMESPACE = 'podtender';
export const LEASE_MS = 8000;

/** Timers that are shortened, so that a run of minutes meets each of them. */
const SETTINGS = {
  PODTENDER_STREAM_REPLICAS: '3',
  PODTENDER_SERVICES: SERVICE_NAMES.join(),
  PODTENDER_LEASE_DURATION: `${LEASE_MS}ms`,
  PODTENDER_LEASE_SECONDS: '15',
  PODTENDER_AUDIT_INTERVAL: '10s',
  PODTENDER_MAX_RETRY_DELAY: '5s',
  PODTENDER_SWEEP_INTERVAL: '15s',
  PODTENDER_MIGRATOR_SWEEP_INTERVAL: '15s',
  PODTENDER_OUTAGE_POLL_INTERVAL: '5s',
  PODTENDER_SETTLE_TIME: '1s',
  // Just over the webhook's timeout, since nothing else here can delay an admitted pod.
  PODTENDER_ADMISSION_WAIT: '12s',
  PODTENDER_REFRESH_INTERVAL: '20s',
  PODTENDER_LATE_CREATE_WINDOW: '20s',
};

/** Passes each connection to a replica that takes it, as a Service does. */
async function balance(port, backends) {
  let turn = 0;
  const server = createServer((client) => {
    const attempt = (left) => {
      const backend = connect(backends[turn++ % backends.length], '127.0.0.1');
      backend.once('connect', () => ((left = 0), client.pipe(backend).pipe(client)));
      backend.once('error', () => (left > 0 ? attempt(left - 1) : client.destroy()));
      client.on('error', () => {}).on('close', () => backend.destroy());
    };
    attempt(backends.length - 1);
  });
  await once(server.listen(port, '127.0.0.1').unref(), 'listening');
}

/** A real cluster with its node, three NATS servers, Azurite, and two replicas of each service that is not per node. */
export class World {
  replicas = [];
  /** Exits that no fault caused. */
  crashes = [];
  closed = false;

  constructor(dir, distDir) {
    Object.assign(this, { dir, distDir, workDir: openWorkDir(dir), shared: join(dir, 'shared') });
    mkdirSync(this.shared);
    writeFileSync(join(this.shared, 'log'), '');
  }

  async start(natsProgram) {
    const { workDir, distDir } = this;
    this.cluster = await startCluster(workDir, 'required');
    favourNode(workDir.dir);
    this.kube = this.cluster.kube;
    this.nats = await NatsCluster.start(workDir, natsProgram);
    this.proxy = await new ApiProxy(this.cluster.endpoint).listen(await freePort());
    for (const name of [NAMESPACE, OWN_NAMESPACE])
      await apply(this.kube, { apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
    const site = {
      ...this.cluster,
      cluster: this.cluster,
      workDir,
      nats: this.nats,
      ownNamespace: OWN_NAMESPACE,
      distDir,
    };
    const launches = { 'disk-provisioner': await this.#startAzure() };
    for (const [service, prepare] of PREPARATIONS) launches[service] ??= await prepare(site, true);
    await Promise.all(this.nats.ports.slice(1).map((port) => reachHost(workDir.processes, this.dir, port)));
    const rule = {
      name: 'helper',
      match: { containers: ['helper'] },
      stop: [{ exec: ['sh', '-c', 'echo "stop $POD" >>/shared/log; touch /tmp/stop'] }],
    };
    launches['sidecar-unmounter'] = { env: { PODTENDER_SIDECAR_RULES_FILE: workDir.write('rules.yaml', [rule]) } };
    for (const service of SERVICE_NAMES) await this.#startService(service, launches[service]);
    this.bus = await eventually('NATS', () => Bus.connect({ url: this.nats.url('admin'), name: 'chaos' }));
    await this.untilReady(180_000);
    return this;
  }

  async #startAzure() {
    this.azurite = await Azurite.start(this.workDir);
    this.blobProxy = await BlobProxy.start((url) => new URL(url.pathname + url.search, this.azurite.endpoint()));
    this.arm = await FakeResourceManager.start(this.workDir, this.azurite);
    this.arm.options.blobPort = this.blobProxy.port;
    await reachHost(this.workDir.processes, this.dir, this.blobProxy.port);
    const storageClass = { provisioner: 'blobdisk.podtender.io', parameters: { kind: 'Shared' } };
    await apply(this.kube, {
      apiVersion: 'storage.k8s.io/v1',
      kind: 'StorageClass',
      metadata: { name: 'pool' },
      ...storageClass,
    });
    return { env: this.arm.environment };
  }

  async #startService(service, launch = {}) {
    const token = await grantAccess(this.kube, {
      service,
      ownNamespace: OWN_NAMESPACE,
      watched: resourcesReadBy(SERVICE_NAMES),
    });
    const endpoint = isNodeService(service)
      ? this.cluster.endpoint
      : { server: `https://127.0.0.1:${this.proxy.port}` };
    const env = {
      ...cleanEnvironment(),
      ...SETTINGS,
      ...launch.env,
      PODTENDER_KUBECONFIG: writeKubeconfig(this.workDir.data(`${service}.kubeconfig`), endpoint, { token }),
      PODTENDER_NATS_URL: this.nats.url(service),
    };
    const envs = isNodeService(service) ? [env] : [{ ...env }, { ...env }];
    for (const variable of service === 'injector' ? ['PODTENDER_WEBHOOK_PORT', 'PODTENDER_WAITER_PORT'] : []) {
      for (const each of envs) each[variable] = String(await freePort());
      await balance(
        Number(env[variable]),
        envs.map((each) => Number(each[variable])),
      );
    }
    const command = [process.execPath, join(this.distDir, 'podtender.mjs'), 'run', service];
    for (const [index, each] of envs.entries()) {
      const replica = {
        service,
        name: `${service}-${index}`,
        command: isNodeService(service) ? inNode(this.workDir.dir, command) : command,
        env: each,
        isReady: launch.isReady,
      };
      this.replicas.push(replica);
      this.#keepRunning(replica);
    }
  }

  #keepRunning(replica) {
    if (this.closed) return;
    Object.assign(replica, {
      killed: false,
      process: this.workDir.processes.start(replica.name, replica.command, { env: replica.env }),
    });
    void replica.process.exited.then((code) => {
      if (!replica.killed && !this.closed) this.crashes.push(`${replica.name} exited by itself with ${code}`);
      setTimeout(() => this.#keepRunning(replica), 1500);
    });
  }

  /** What a replica's latest start logged. */
  static identityOf({ process }) {
    return JSON.parse(
      process
        .log()
        .match(/^.*"msg":"started".*$/gm)
        .at(-1),
    );
  }

  untilReady(timeoutMs) {
    const assertReady = async (replica) => {
      if (replica.isReady && !(await replica.isReady(FIRST_NODE))) throw new Error(`${replica.name} is not ready`);
      if (replica.isReady) return;
      const response = await fetch(`${World.identityOf(replica).address}/readyz`, {
        signal: AbortSignal.timeout(5000),
      });
      if (!response.ok) throw new Error(`${replica.name} is ${await response.text()}`);
    };
    return eventually('every replica to be ready', () => Promise.all(this.replicas.map(assertReady)), timeoutMs);
  }

  async api(method, path, body) {
    return JSON.parse(await this.kube.send({ method, path, body, timeoutMs: 15_000 }));
  }

  async list(path) {
    return (await this.api('GET', path)).items;
  }

  /** Every blob, read from Azurite itself. */
  async blobs() {
    const found = [];
    for (const account of new Set(this.blobProxy.calls.map((call) => call.account))) {
      const service = serviceWithKey(this.azurite.endpoint({ account }), this.azurite.keysOf(account)[0]);
      for await (const { name: container } of service.listContainers()) {
        for await (const { name, metadata } of service
          .getContainerClient(container)
          .listBlobsFlat({ includeMetadata: true })) {
          found.push({ path: `/${account}/${container}/${name}`, metadata });
        }
      }
    }
    return found;
  }

  /** The lines that the workload's containers have written, in order, as words. */
  get log() {
    return readFileSync(join(this.shared, 'log'), 'utf8')
      .split('\n')
      .filter(Boolean)
      .map((line) => line.split(' '));
  }

  note(line) {
    appendFileSync(join(this.shared, 'log'), `${line}\n`);
  }

  async close() {
    this.closed = true;
    await this.workDir.processes.close();
  }
}
