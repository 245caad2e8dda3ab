import { existsSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { credentials, makeGenericClientConstructor } from '@grpc/grpc-js';
import { isServed, placesIn } from '@podtender/node-disks';
import { run } from '@podtender/programs';
import { writeKubeconfig } from '@podtender/sandbox';
import { IDENTITY, NODE, REGISTRATION } from '../../../../services/disk-attacher/src/csi/definitions.ts';
import { cleanEnvironment, eventually, flagsFor, PODTENDER } from '../../../support/test-env.ts';

export const MOUNT = { mount: {}, accessMode: { mode: 7 } };
export const BLOCK = { block: {}, accessMode: { mode: 7 } };
export const mountAs = (mount, mode = 7) => ({ mount, accessMode: { mode } });

/** What the kubelet adds to a publish. */
export function forPod(testEnv, name, uid = `uid-${name}`) {
  const pod = Object.entries({ namespace: testEnv.namespace, name, uid });
  return { volumeContext: Object.fromEntries(pod.map(([key, value]) => [`csi.storage.k8s.io/pod.${key}`, value])) };
}

function read(file) {
  try {
    return readFileSync(file, 'utf8');
  } catch {
    return '';
  }
}

function logOf(pid) {
  try {
    return readlinkSync(`/proc/${pid}/fd/2`);
  } catch {
    return '';
  }
}

const pids = () => readdirSync('/proc').filter((name) => /^\d+$/.test(name));

/** The processes whose command line has `text`. */
export const processesNaming = (text) => pids().filter((pid) => read(`/proc/${pid}/cmdline`).includes(text));

/** The loop devices over a disk of this name. */
export const loopDevicesOf = (name) =>
  readdirSync('/sys/block').filter((device) => read(`/sys/block/${device}/loop/backing_file`).includes(name));

function signal(pid, name) {
  try {
    process.kill(Number(pid), name);
  } catch {
    // It has ended.
  }
}

/**
 * A node's two services, with a kubelet's folder of their own and the test as their kubelet. They run in the mount and
 * PID namespaces of the sandbox's node, so that whatever a failed test leaves goes with it.
 */
export class Machine {
  #started = [];

  constructor(testEnv, name = 'a') {
    this.testEnv = testEnv;
    this.name = `node-${name}`;
    this.nodePid = readFileSync(join(testEnv.cluster.dir, 'data', 'node', 'pid'), 'utf8').trim();
    this.dir = `/tmp/${testEnv.namespace}-${name}`;
    this.places = placesIn(this.dir);
    this.env = { ...cleanEnvironment(), ...testEnv.workDir.programs.environment() };
  }

  async start({ server, attacher } = {}) {
    await Promise.all([this.startServer(server), this.startAttacher(attacher)]);
    return this;
  }

  async startServer(settings = {}, env = {}) {
    this.server = await this.launch('disk-server', { leaseSeconds: 15, ...settings }, env);
    await this.server.until('its socket', () => isServed(this.places.controlSocket));
  }

  async startAttacher(settings = {}, env = {}) {
    const { testEnv } = this;
    this.token ??= await testEnv.token('disk-attacher');
    const file = testEnv.workDir.data(`${this.name}.kubeconfig`);
    const kubeconfig = writeKubeconfig(file, testEnv.cluster.endpoint, { token: this.token });
    const own = {
      kubeconfig,
      natsUrl: testEnv.nats.url('disk-attacher'),
      nodeName: this.name,
      conditionInterval: '200ms',
    };
    this.attacher = await this.launch('disk-attacher', { ...own, ...settings }, env);
    await this.attacher.until('its socket', () => isServed(this.places.registrationSocket));
  }

  async launch(service, settings, env) {
    const flags = flagsFor({ kubeletDir: this.dir, ...settings });
    const withEnv = ['env', ...Object.entries(env).map(([name, value]) => `${name}=${value}`)];
    const command = this.#inside([...withEnv, process.execPath, PODTENDER, 'run', service, ...flags]);
    const name = `${this.name}-${service}-${this.#started.length}`;
    const started = this.testEnv.workDir.processes.start(name, command, { env: this.env });
    const group = () =>
      pids().filter(
        (pid) =>
          read(`/proc/${pid}/stat`)
            .replace(/^.*\) /s, '')
            .split(' ')[2] === `${started.child.pid}`,
      );
    // Never nsenter itself: its child would lose the one parent that can reap it.
    const members = () => group().filter((pid) => pid !== `${started.child.pid}`);
    const killAll = () => (
      members().forEach((pid) => signal(pid, 'SIGKILL')),
      started.signal('SIGCONT'),
      started.exited
    );
    this.#started.push({ killAll });
    const address = await started.until('its first log line', () => /"address":"(.+?)"/.exec(started.log())?.[1]);
    const pid = Number(read(`/proc/${started.child.pid}/task/${started.child.pid}/children`));
    return Object.assign(started, {
      pid,
      members,
      /** As when its container ends. */
      killAll,
      send: (name) => (name === 'SIGCONT' ? started.signal(name) : signal(pid, name)),
      http: async (path) => (await fetch(address + path)).text(),
    });
  }

  /** The processes that hold its devices. They are no part of the server's, as in the disk-holder's pod. */
  helpers() {
    return pids().filter((pid) => logOf(pid).includes(`${this.places.serverDir}/`));
  }

  /** As when the disk-holder's pod ends. */
  async killHelpers() {
    for (const pid of this.helpers()) signal(pid, 'SIGKILL');
    await eventually('the helpers to end', () => this.helpers().length === 0);
  }

  async restartServer(settings) {
    await this.server.killAll();
    await this.startServer(settings);
  }

  #inside(command) {
    return ['nsenter', `--target=${this.nodePid}`, '--mount', '--pid', ...command];
  }

  /** Runs a script where the mounts are, with `$1` and so on. */
  async sh(script, ...args) {
    return (await run(this.#inside(['sh', '-ec', script, 'sh', ...args]), { env: this.env })).trim();
  }

  /** That path as this process can reach it. */
  outside(path) {
    return `/proc/${this.nodePid}/root${path}`;
  }

  get mounts() {
    const lines = read(`/proc/${this.nodePid}/mounts`).split('\n');
    const all = lines
      .map((line) => line.split(' '))
      .map(([device, path, type, options]) => ({ device, path, type, options }));
    return all.filter(({ path }) => path?.startsWith(`${this.dir}/`));
  }

  /** Rejects with gRPC's `code` and `details`. */
  call(method, request = {}) {
    const service = [IDENTITY, NODE, REGISTRATION].find((each) => method in each);
    const socket = service === REGISTRATION ? this.places.registrationSocket : this.places.csiSocket;
    const Client = makeGenericClientConstructor(service, 'client');
    const client = new Client(`unix:${socket}`, credentials.createInsecure(), { 'grpc.use_local_subchannel_pool': 1 });
    return new Promise((resolve, reject) =>
      client[method](request, (error, reply) => (error ? reject(error) : resolve(reply))),
    ).finally(() => client.close());
  }

  /** The kubelet's calls for one disk. */
  volume(disk, volumeCapability = MOUNT) {
    const stagingTargetPath = join(this.dir, 'staging', disk.name);
    const target = (pod = 'one') => join(this.dir, 'pods', pod, disk.name);
    const base = () => ({
      volumeId: disk.uri,
      stagingTargetPath,
      volumeCapability,
      secrets: { sasToken: disk.sasToken },
    });
    const volume = {
      stagingPath: stagingTargetPath,
      target,
      stage: (more) => this.call('NodeStageVolume', { ...base(), ...more }),
      unstage: () => this.call('NodeUnstageVolume', base()),
      publish: (pod, more) => this.call('NodePublishVolume', { ...base(), targetPath: target(pod), ...more }),
      unpublish: (pod) => this.call('NodeUnpublishVolume', { ...base(), targetPath: target(pod) }),
      stats: (pod) => this.call('NodeGetVolumeStats', { ...base(), volumePath: target(pod) }),
      expand: (capacityRange) => this.call('NodeExpandVolume', { ...base(), volumePath: target(), capacityRange }),
      up: async () => (await volume.stage(), await volume.publish(), target()),
      down: async () => (await volume.unpublish(), await volume.unstage()),
      /** All that this machine has of the disk. */
      traces: () => [
        // A socket or a folder that no disk's record accounts for.
        ...this.#strays(),
        ...loopDevicesOf(disk.name),
        ...this.mounts.flatMap(({ path }) => (path.includes(disk.name) || path.endsWith('/fuse') ? path : [])),
        ...processesNaming(disk.name).map((pid) => read(`/proc/${pid}/cmdline`)),
        ...[this.places.serverDir, this.places.attacherDir]
          .flatMap((dir) =>
            existsSync(dir)
              ? readdirSync(dir)
                  .filter((name) => name.endsWith('.json'))
                  .map((name) => join(dir, name))
              : [],
          )
          .filter((file) => read(file).includes(disk.name)),
      ],
    };
    return volume;
  }

  #strays() {
    const names = existsSync(this.places.serverDir) ? readdirSync(this.places.serverDir) : [];
    const records = names
      .flatMap((name) => (name.endsWith('.json') ? read(join(this.places.serverDir, name)) : []))
      .join();
    return names.filter((name) => /^[0-9a-f]{8}(\.sock)?$/.test(name) && !records.includes(name.slice(0, 8)));
  }

  async close() {
    await Promise.all(this.#started.map(({ killAll }) => killAll()));
    await this.killHelpers();
    for (const { path } of this.mounts.toReversed()) await this.sh('umount --lazy --no-canonicalize "$1"', path);
    await eventually('its mounts to go', () => this.mounts.length === 0);
    await this.sh('rm -rf --one-file-system "$1"', this.dir);
  }
}
