#!/usr/bin/env node
// Loads only the part of the bundle that the command needs, which is what keeps a pod small.
import { setTimeout } from 'node:timers';
import { getHeapSpaceStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

const STARTING_MS = 10_000;

/** Its limit can be set only on Node.js's command line, but whether it grows can be changed at any time. */
function capYoungGeneration(mib) {
  const young = getHeapSpaceStatistics().find((space) => space.space_name === 'new_space');
  setFlagsFromString(`--semi-space-growth-factor=${young.space_size < mib * 2 ** 20 ? 2 : 1}`);
}

/** V8's defaults assume a dedicated machine. With these flags the watcher's peak memory is a third lower. */
function favourMemory(name) {
  setFlagsFromString('--semi-space-growth-factor=1 --no-parallel-scavenge');
  setFlagsFromString('--heap-growing-percent=50 --expose-gc');
  // The HTTP parser of `fetch` is WebAssembly, and optimising it takes 30 MiB.
  setFlagsFromString('--no-wasm-tier-up --no-wasm-dynamic-tiering');
  // The disk-server's young generation is swept by its own count of bytes, so more room would only cost memory.
  // The diagnoser's would pass the cap within one turn of the event loop, when it goes over thousands of incidents.
  if (name !== 'disk-server' && name !== 'diagnoser') setInterval(capYoungGeneration, 250, 8).unref();
  // A quiet service would otherwise keep the garbage of its start for good.
  setTimeout(() => runInNewContext('gc')(), STARTING_MS).unref();
}

const [command, ...words] = process.argv.slice(2);

if (command === 'wait-for-migration') {
  await import('./waiter.mjs');
} else if (command === 'run') {
  favourMemory(words[0]);
  await (await import('./lib/run.mjs')).run(words);
} else {
  // Its list of pods is nearly all garbage, and is read no faster with more room.
  if (command === 'explain') setInterval(capYoungGeneration, 50, 16).unref();
  await import('./lib/cli.mjs');
}
