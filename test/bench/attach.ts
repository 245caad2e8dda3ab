import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { sleep } from '@podtender/async';
import { Azurite, DISK_PROGRAMS } from '@podtender/sandbox';
import { MIB, newDisk } from '../integration/attach/support/blobs.ts';
import { BLOCK, Machine } from '../integration/attach/support/machine.ts';
import { atLeast, atMost, median, memoryOf, openTestEnv, round } from './measure.ts';

const SPAN = 128 * MIB;
const RANDOM_CALLS = 300;
const ROUNDS = 3;
const FURTHER_VOLUMES = 5;
const SAMPLE_MS = 50;

/** The sizes and depths that are tried on both sides. Each side's best counts. */
const SEQUENTIAL = [
  [4 * MIB, 1],
  [4 * MIB, 3],
  [4 * MIB, 8],
];
const RANDOM = [
  [4096, 4],
  [4096, 16],
];
const WORKLOADS = [
  { name: 'sequential writes', operation: 'write', shapes: SEQUENTIAL, target: 0.85 },
  { name: 'sequential reads', operation: 'read', shapes: SEQUENTIAL, target: 0.85 },
  { name: 'random 4 KiB reads', operation: 'read', shapes: RANDOM, target: 0.7 },
  { name: 'random 4 KiB writes', operation: 'write', shapes: RANDOM, target: 0.7 },
];

/** Scattered blocks are never neighbours, so none can be merged. */
function offsetsFor(bytes) {
  if (bytes >= MIB) return Array.from({ length: SPAN / bytes }, (_, index) => index * bytes);
  return Array.from({ length: RANDOM_CALLS }, (_, index) => ((index * 2731) % (SPAN / bytes / 2)) * 2 * bytes);
}

function startMover() {
  const options = { env: { UV_THREADPOOL_SIZE: '16' }, stdio: ['pipe', 'pipe', 'inherit'] };
  const child = spawn(process.execPath, ['test/bench/baselines/disk-io.mjs'], options);
  const answers = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  return {
    /** In calls a second. */
    async rate(target, operation, [bytes, depth]) {
      const offsets = offsetsFor(bytes);
      child.stdin.write(`${JSON.stringify({ target, operation, bytes, depth, offsets })}\n`);
      return offsets.length / Number((await answers.next()).value);
    },
    stop: () => child.stdin.end(),
  };
}

async function* throughput(mover, targets) {
  for (const { name, operation, shapes, target } of WORKLOADS) {
    // Both blobs get the same pages, since Azurite's speed depends on how a blob was written.
    for (const each of targets) await mover.rate(each, 'write', SEQUENTIAL[0]);
    const rates = targets.map(() => shapes.map(() => []));
    for (let turn = 0; turn < ROUNDS; turn++) {
      for (const [index, shape] of shapes.entries()) {
        const scale = shapes === SEQUENTIAL ? shape[0] / MIB : 1;
        for (const [side, each] of targets.entries()) {
          rates[side][index].push((await mover.rate(each, operation, shape)) * scale);
        }
      }
    }
    const [ours, baseline] = rates.map((byShape) => Math.max(...byShape.map(median)));
    const unit = shapes === SEQUENTIAL ? 'MiB/s' : 'a second';
    yield atLeast(target, {
      name: `${name} through the block device`,
      value: ours / baseline,
      unit: "x the bare SDK's best",
      baseline: round(baseline),
      detail: `${round(ours)} against ${round(baseline)} ${unit}`,
    });
  }
}

/** The server, and the programs that hold the devices. */
const processesOf = (machine) => [...machine.server.members(), ...machine.helpers()];

/** In MiB, by PSS, which divides each shared page among the processes that map it. */
function memoryOfAll(pids) {
  return pids.reduce(
    (sum, pid) => sum + Number(/^Pss: +(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8'))[1]) / 1024,
    0,
  );
}

/** The kernel keeps no peak of PSS. Sampling it would slow the timed runs, so each workload is run once more. */
async function busyVolume(machine, mover, device) {
  const pids = processesOf(machine);
  const samples = [];
  const sampler = setInterval(() => samples.push(memoryOfAll(pids)), SAMPLE_MS);
  try {
    for (const { operation, shapes } of WORKLOADS)
      for (const shape of shapes) await mover.rate(device, operation, shape);
  } finally {
    clearInterval(sampler);
  }
  const resident = pids.reduce((sum, pid) => sum + memoryOf(pid).peak, 0);
  const detail = `the highest of ${samples.length} samples of PSS; the processes' peak resident sizes add up to ${round(resident)} MiB`;
  return atMost(120, { name: 'one busy volume', value: Math.max(...samples), unit: 'MiB', detail });
}

async function timeStaging(machine, disk) {
  const volume = machine.volume(disk);
  const times = [];
  for (let turn = 0; turn <= 7; turn++) {
    const began = performance.now();
    await volume.stage();
    times.push(performance.now() - began);
    await volume.unstage();
  }
  const [first, ...later] = times;
  const detail = `the median of ${later.length}, with e2fsck; the first, with mkfs, took ${round(first)} ms`;
  return atMost(1000, { name: 'staging a formatted disk', value: median(later), unit: 'ms', detail });
}

/** From the start of the next server's process until as many reads in a row have been answered as any queue holds. */
async function timeResuming(machine, device) {
  const times = [];
  for (const awayMs of [0, 500, 1500, 4000, 20_000]) {
    await machine.server.killAll();
    const reading = machine.sh('dd if="$1" of=/dev/null iflag=direct bs=4k count=32 2>&1', device);
    await sleep(awayMs);
    const began = performance.now();
    await Promise.all([machine.startServer({ leaseSeconds: 60 }), reading]);
    times.push(performance.now() - began);
  }
  const detail = `the slowest after 0 to 20 s away: ${times.map(Math.round).join(', ')} ms`;
  return atMost(3000, { name: 'I/O resumes under a new server', value: Math.max(...times), unit: 'ms', detail });
}

async function idleVolumes(machine, azurite) {
  // Until the server has given back the buffers of its busy time.
  await sleep(12_000);
  const before = memoryOfAll(processesOf(machine));
  for (let count = 0; count < FURTHER_VOLUMES; count++) await machine.volume(await newDisk(azurite)).up();
  await sleep(12_000);
  const after = memoryOfAll(processesOf(machine));
  const detail = `PSS, from ${round(before)} MiB with one idle volume to ${round(after)} with ${FURTHER_VOLUMES} more, mounted`;
  return atMost(20, {
    name: 'each further idle volume',
    value: (after - before) / FURTHER_VOLUMES,
    unit: 'MiB',
    detail,
  });
}

/** The real services and Azurite, with the benchmark as their kubelet. */
export async function* attach(cluster) {
  if (!cluster.hasNode) {
    yield {
      name: 'mounted disks',
      value: null,
      unit: '',
      target: null,
      met: false,
      detail: 'not measured: the node cannot run here',
    };
    return;
  }
  const testEnv = await openTestEnv(cluster);
  await testEnv.workDir.programs.ensure(DISK_PROGRAMS);
  const azurite = await Azurite.start(testEnv.workDir);
  const machine = new Machine(testEnv);
  const mover = startMover();
  try {
    await machine.start({ server: { leaseSeconds: 60 }, attacher: { conditionInterval: '5s' } });
    const [ours, theirs] = [await newDisk(azurite), await newDisk(azurite)];
    const device = await machine.volume(ours, BLOCK).up();
    yield* throughput(mover, [machine.outside(device), `${theirs.uri}?${theirs.sasToken}`]);
    yield await busyVolume(machine, mover, machine.outside(device));
    yield await timeResuming(machine, device);
    yield await timeStaging(machine, await newDisk(azurite));
    yield await idleVolumes(machine, azurite);
  } finally {
    mover.stop();
    await machine.close();
    await testEnv.close();
  }
}
