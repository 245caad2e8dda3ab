import { cpSync, rmSync } from 'node:fs';
import { sleep } from '@podtender/async';
import { STATE_STREAM } from '@podtender/contracts';
import { refusal } from '@podtender/sandbox';
import { answer } from '../support/api-proxy.ts';
import { refuse } from '../support/blob-proxy.ts';
import { eventually } from '../support/test-env.ts';
import { SERVERS } from './nats-cluster.ts';
import { PATHS } from './workload.ts';
import { LEASE_MS, NAMESPACE, OWN_NAMESPACE, World } from './world.ts';

export const untilApiIsBack = (world) =>
  eventually('the API server', () => world.kube.send({ path: '/readyz', timeoutMs: 5000 }), 180_000);

/** How long a fault in a proxy waits for a call to meet it. */
const FIRST_CALL_MS = 45_000;

function assertTookEffect(holds, otherwise) {
  if (!holds) throw new Error(otherwise);
}

async function pause(processes, ms) {
  assertTookEffect(
    processes.every(({ running }) => running),
    'it was not running',
  );
  for (const each of processes) each.signal('SIGSTOP');
  await sleep(ms);
  for (const each of processes) each.signal('SIGCONT');
}

/** Stops the control plane, as a restore must, and starts it again. */
async function whileControlPlaneIsDown(world, names, meanwhile) {
  const restarts = await Promise.all(names.map((name) => world.workDir.processes.interrupt(name)));
  meanwhile();
  restarts.slice(0, 2).forEach((restart) => restart());
  await untilApiIsBack(world);
  // The controller manager gives up if the next fault takes the API server away while it is starting.
  const keepRunning = (restart) => void restart().exited.then((code) => code && !world.closed && keepRunning(restart));
  restarts.slice(2).forEach(keepRunning);
}

/**
 * Each takes the world, its random stream, and `say`, for the details of what it does. It ends when the fault is
 * over, and throws unless the fault took effect.
 */
export const FAULTS = {
  async kill(world, random, say) {
    const victims = random
      .shuffled(world.replicas)
      .filter(({ process }) => process.running)
      .slice(0, 3);
    assertTookEffect(victims.length > 0, 'nothing was running');
    for (const replica of victims) {
      say(replica.name);
      replica.killed = true;
      replica.process.signal('SIGKILL');
      await sleep(random.between(0, 1500));
    }
  },

  /** Under a pod that never stops writing. */
  async 'kill-disk-server'(world, random) {
    const replica = world.replicas.find(({ service }) => service === 'disk-server');
    const rounds = () => world.log.filter(([word]) => word === 'verified').length;
    for (let kills = random.between(1, 3); kills > 0; kills--) {
      const before = rounds();
      await eventually('the steady writer', () => rounds() > before + 1 && replica.process.running, 120_000);
      replica.killed = true;
      replica.process.signal('SIGKILL');
    }
  },

  async pause(world, random, say) {
    const replica = random.pick(world.replicas);
    const ms = random.between(5000, 20_000);
    say(`${replica.name} for ${ms} ms`);
    await pause([replica.process], ms);
  },

  /** Long enough for clients to give the server up, and for dials to it to time out. */
  async 'pause-nats'({ nats }, random, say) {
    const servers = random.chance(0.5) ? SERVERS : [random.pick(SERVERS)];
    const ms = random.between(25_000, 35_000);
    say(`${servers.map((index) => `nats-${index}`).join(', ')} for ${ms} ms`);
    await pause(
      servers.map((index) => nats.processes[index]),
      ms,
    );
  },

  async 'pause-leader'(world, random, say) {
    const service = random.pick(['watcher-pods', 'recovery', 'migration-runner', 'disk-provisioner']);
    const path = `/apis/coordination.k8s.io/v1/namespaces/${OWN_NAMESPACE}/leases/podtender-${service}`;
    const holder = async () => (await world.api('GET', path)).spec.holderIdentity;
    const first = await holder();
    const leader = world.replicas.find((replica) => World.identityOf(replica).replica === first);
    assertTookEffect(leader, `nobody holds ${service}`);
    say(`${leader.name}, until the Lease ${service} has moved`);
    leader.process.signal('SIGSTOP');
    await eventually('the Lease to move', async () => (await holder()) !== first, 4 * LEASE_MS)
      .then(() => sleep(3000))
      .finally(() => leader.process.signal('SIGCONT'));
  },

  async 'lose-nats-server'({ nats }, random, say) {
    const index = random.pick(SERVERS);
    say(`nats-${index}`);
    await nats.stop(index);
    await sleep(random.between(3000, 12_000));
    nats.resume(index);
  },

  'lose-nats-store': ({ nats }) => nats.wipe(),

  async 'full-stream'({ bus }, random) {
    const { streams } = bus.manager;
    const limit = async (limits) =>
      streams.update(STATE_STREAM, { ...(await streams.info(STATE_STREAM)).config, ...limits });
    const { bytes } = (await streams.info(STATE_STREAM)).state;
    // An update whose answer is lost may still land, so the limit is lifted either way.
    const limited = await limit({ max_bytes: bytes, discard: 'new' }).catch(() => undefined);
    await sleep(random.between(4000, 10_000));
    await eventually('the limit to be lifted', () => limit({ max_bytes: -1, discard: 'old' }), 120_000);
    // A server that is killed before it has applied that keeps the limit, and the fault would never end.
    await sleep(3000);
    assertTookEffect(limited, 'NATS did not confirm the limit');
  },

  async 'restart-api-server'(world) {
    (await world.workDir.processes.interrupt('kube-apiserver'))();
    await untilApiIsBack(world);
  },

  async throttle({ proxy }, random) {
    const coin = randomCoin(random);
    const lift = proxy.fault(
      ({ kind }) => kind !== 'exec' && coin(),
      answer(429, undefined, { 'retry-after': '1' }),
      Infinity,
    );
    await sleep(random.between(3000, 10_000));
    lift();
    assertTookEffect(coin.tossed(), 'no call met it');
  },

  async 'expire-watches'({ proxy }) {
    await eventually('a watch', () => proxy.openWatches.size > 0, FIRST_CALL_MS);
    let expired = 0;
    proxy.fault('watch', (exchange) => (expired++, answer(410)(exchange)), proxy.openWatches.size);
    proxy.endWatches();
    await eventually('a watch to meet it', () => expired > 0, FIRST_CALL_MS);
  },

  async 'restore-etcd'(world, random) {
    const [live, snapshot] = ['etcd', 'etcd-snapshot'].map((name) => world.workDir.data(name));
    const replace = (from, to) => {
      rmSync(to, { recursive: true, force: true });
      cpSync(from, to, { recursive: true });
    };
    const restart = await world.workDir.processes.interrupt('etcd');
    replace(live, snapshot);
    world.note('snapshot');
    restart();
    await untilApiIsBack(world);
    await sleep(random.between(8000, 15_000));
    const volumes = await eventually('the volumes', () => world.list(PATHS.persistentvolumes));
    await whileControlPlaneIsDown(
      world,
      ['etcd', 'kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'kubelet'],
      () => {
        replace(snapshot, live);
        world.note('restore');
      },
    );
    const restored = new Set(
      (await eventually('the claims', () => world.list(PATHS.persistentvolumeclaims))).map(
        ({ metadata }) => metadata.uid,
      ),
    );
    for (const { spec } of volumes) {
      if (!restored.has(spec.claimRef.uid))
        world.note(`forgotten ${spec.claimRef.name} ${new URL(spec.csi.volumeHandle).pathname}`);
    }
  },

  /** Messages come a second time, and late, so that they land on top of newer ones. */
  async 'repeat-messages'({ bus }, random, say) {
    const heard = [];
    const callback = (error, message) => !error && heard.push(message);
    const subscription = bus.connection.subscribe('podtender.state.>', { callback });
    await sleep(random.between(4000, 8000));
    subscription.unsubscribe();
    const repeated = heard.slice(0, 30).reverse();
    say(`${repeated.length} of them`);
    for (const { subject, data } of repeated) bus.connection.publish(subject, data);
    assertTookEffect(repeated.length > 0, 'nothing was published');
    await bus.call(() => bus.connection.flush());
  },

  async 'malformed-messages'({ bus }, random) {
    for (const resource of [...Object.keys(PATHS), 'applications.podtender.io']) {
      const subject = `podtender.state.${resource.replaceAll('.', '~')}.${NAMESPACE}.${random.pick(['churn-1', 'gated', 'stranger'])}`;
      await bus.jetstream.publish(subject, random.pick(['', '{', 'null', '{"v":1,"object":{"metadata":5}}']));
    }
  },

  async 'azure-errors'({ blobProxy, arm }, random) {
    const coin = randomCoin(random);
    const loseAnswer = async ({ response, pass }) => {
      response.destroy();
      await pass();
    };
    const late = async (exchange) => {
      exchange.response.destroy();
      await sleep(3000);
      await exchange.pass();
    };
    const lift = blobProxy.fault(
      coin,
      random.pick([refuse(503, 'ServerBusy'), refuse(500, 'InternalError'), loseAnswer, late]),
      Infinity,
    );
    arm.intercept = (_, pass) => (coin() ? refusal(429, 'TooManyRequests', 'Injected.', 1) : pass());
    try {
      await eventually('a call to Azure to meet it', coin.tossed, FIRST_CALL_MS);
      await sleep(random.between(5000, 12_000));
    } finally {
      lift();
      arm.intercept = (_, pass) => pass();
    }
  },
};

/** Says yes to every second or third call, without drawing more from the seeded stream. */
function randomCoin(random) {
  const period = random.between(2, 3);
  let calls = 0;
  return Object.assign(() => calls++ % period === 0, { tossed: () => calls > 0 });
}
