import { FLUID_LABELS, app, sidecar } from '../support/sidecar-pods.ts';
import { realisticPod } from './pods.ts';

const NODES = 5000;
const PODS_PER_APPLICATION = 15;
const STARTED = { running: { startedAt: '2026-01-01T00:00:00Z' } };
const uidOf = (kind, index, born = 0) =>
  `${String(born).padStart(8, '0')}-0000-4000-800${kind}-${String(index).padStart(12, '0')}`;
const statusOf = (name, state) => ({
  name,
  state,
  ready: true,
  restartCount: 0,
  image: name,
  imageID: name,
  containerID: `containerd://${name}`,
});

/** The text of a running pod as the real API server lists it, with places for what differs between pods. */
async function podTemplate(testEnv) {
  const { metadata } = await testEnv.api('POST', testEnv.pods, realisticPod(0));
  const pod = await testEnv.setStatus(metadata.name, {
    phase: 'Running',
    containerStatuses: ['server', 'proxy'].map((name) => statusOf(name, STARTED)),
  });
  await testEnv.deletePod(metadata.name);
  const owner = {
    apiVersion: 'apps/v1',
    kind: 'ReplicaSet',
    name: 'app-%app%-7d9f8b6c5',
    uid: '%owner%',
    controller: true,
  };
  const identity = {
    name: 'app-%app%-7d9f8b6c5-%index%-%born%',
    namespace: 'team-%team%',
    uid: '%uid%',
    resourceVersion: '%version%',
  };
  const labels = {
    ...pod.metadata.labels,
    app: 'app-%app%',
    'app.kubernetes.io/instance': 'app-%app%',
    revision: 'r%version%',
  };
  const spec = { ...pod.spec, nodeName: 'node-%node%' };
  const { managedFields, ...rest } = pod.metadata;
  return JSON.stringify({
    metadata: { ...rest, ...identity, labels, ownerReferences: [owner], managedFields },
    spec,
    status: pod.status,
  }).split('%');
}

/** Answers for pods and nodes in the API server's place, which cannot hold so many here. All else goes to the real one. */
export class Replay {
  /** Change number `version` relabels or replaces the pod `version % size`, unless it is that of a pod that finishes. */
  version = 1;
  lists = 0;
  #finished = new Map();
  /** For each finished pod, when it passed each step of its way. */
  #ways = new Map();
  #watches = new Set();

  static async start(testEnv, size, replacing) {
    const replay = Object.assign(new Replay(), {
      size,
      replacing,
      template: await podTemplate(testEnv),
      namespace: testEnv.namespace,
    });
    const serve = (match, handle) => testEnv.proxy.fault(({ path }) => match.test(path), handle, Infinity);
    serve(/^\/api\/v1\/pods$/, (exchange) =>
      exchange.call.query.watch ? replay.#watch(exchange) : replay.#listPods(exchange),
    );
    serve(/^\/api\/v1\/nodes$/, (exchange) =>
      exchange.call.query.watch ? exchange.response.flushHeaders() : replay.#listNodes(exchange),
    );
    serve(/\/pods\/finished-\d+/, (exchange) => replay.#answerForFinished(exchange));
    const callback = (_, { subject }) => replay.#note(Number(/finished-(\d+)/.exec(subject)?.[1]), 'published');
    testEnv.bus.connection.subscribe(`podtender.state.pods.${testEnv.namespace}.*`, { callback });
    return replay;
  }

  #pod(index, version, born = this.replacing ? version : 0) {
    const application = Math.floor(index / PODS_PER_APPLICATION);
    const values = {
      app: application,
      team: application % 100,
      index,
      version,
      node: index % NODES,
      born,
      uid: uidOf(0, index, born),
      owner: uidOf(1, application),
    };
    return this.template.map((part, place) => (place % 2 ? values[part] : part)).join('');
  }

  #page({ call: { query }, response }, kind, total, item) {
    const [from, version] = query.continue?.split(':').map(Number) ?? [0, this.version];
    const to = Math.min(total, from + Number(query.limit));
    const metadata = { resourceVersion: String(version), ...(to < total && { continue: `${to}:${version}` }) };
    const items = Array.from({ length: to - from }, (_, offset) => item(from + offset, version));
    response.end(
      `{"kind":"${kind}List","apiVersion":"v1","metadata":${JSON.stringify(metadata)},"items":[${items.join()}]}`,
    );
  }

  #listPods(exchange) {
    if (exchange.call.kind === 'list' && !exchange.call.query.continue) this.lists++;
    this.#page(exchange, 'Pod', this.size, (index, version) =>
      this.#pod(index, Math.max(1, version - ((version - index + this.size) % this.size))),
    );
  }

  #listNodes(exchange) {
    const status = {
      allocatable: { cpu: '16', memory: '64Gi', pods: '110' },
      conditions: [{ type: 'Ready', status: 'True' }],
    };
    const node = (index) => ({
      metadata: {
        name: `node-${index}`,
        uid: uidOf(2, index),
        resourceVersion: '1',
        labels: { zone: `z${index % 3}` },
      },
      status,
    });
    this.#page(exchange, 'Node', NODES, (index) => JSON.stringify(node(index)));
  }

  #watch({ call, response }) {
    const watch = { response, sent: Number(call.query.resourceVersion) };
    this.#watches.add(watch);
    response
      .on('close', () => this.#watches.delete(watch))
      .on('drain', () => this.#send(watch))
      .flushHeaders();
    this.#send(watch);
  }

  #send(watch) {
    while (watch.sent < this.version && !watch.response.writableNeedDrain) {
      const version = ++watch.sent;
      const finished = this.#finished.get(version);
      const index = version % this.size;
      const send = (type, object) => watch.response.write(`{"type":"${type}","object":${object}}\n`);
      if (this.replacing) send('DELETED', this.#pod(index, version, Math.max(1, version - this.size)));
      send(finished || this.replacing ? 'ADDED' : 'MODIFIED', finished ?? this.#pod(index, version));
    }
  }

  #answerForFinished({ call, response, socket }) {
    const version = Number(/finished-(\d+)/.exec(call.path)[1]);
    this.#note(version, socket ? 'stopped' : 'read');
    if (!socket) return response.end(this.#finished.get(version));
    socket.destroy();
    // The stop has worked, as far as the unmounter can tell.
    this.#finished.set(
      version,
      this.#finished.get(version).replace(JSON.stringify(STARTED), '{"terminated":{"exitCode":0}}'),
    );
  }

  #note(version, step) {
    const way = this.#ways.get(version);
    if (way) way[step] ??= performance.now() - way.began;
    if (step === 'stopped') way.resolve(way);
  }

  change(count) {
    this.version += count;
    for (const watch of this.#watches) this.#send(watch);
  }

  /** Adds a pod whose work is done. Resolves with the milliseconds until it was `published`, `read` and `stopped`. */
  finishPod() {
    const version = this.version + 1;
    const metadata = {
      name: `finished-${version}`,
      namespace: this.namespace,
      uid: uidOf(3, version),
      resourceVersion: String(version),
      labels: FLUID_LABELS,
    };
    const containerStatuses = [statusOf('fluid-fuse-0', STARTED), statusOf('app', { terminated: { exitCode: 0 } })];
    const spec = { restartPolicy: 'Never', containers: [sidecar(), app()] };
    this.#finished.set(version, JSON.stringify({ metadata, spec, status: { phase: 'Running', containerStatuses } }));
    return new Promise((resolve) => {
      this.#ways.set(version, { began: performance.now(), resolve });
      this.change(1);
    });
  }
}
