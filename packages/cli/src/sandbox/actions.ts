import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { shellQuote } from '@podtender/async';
import { SERVICE_NAMES } from '@podtender/manifests';
import { Programs } from '@podtender/programs';
import { importImage, loadChartImages, loadDatabaseImages, readRecord, type NodeChoice } from '@podtender/sandbox';
import * as z from 'zod';
import { EXIT, Failure, interruption } from '../exit.ts';
import { print, warn } from '../output.ts';
import { DIST_DIR, loadService, parseServices } from '../services.ts';
import { startDetached, stopDetached } from './detached.ts';
import { runSandbox, type SandboxPlan } from './foreground.ts';

export interface StartOptions {
  dir?: string;
  services: string;
  resources?: string;
  node?: boolean;
  nodes?: '1' | '2';
  kubeconfig?: string;
  examples?: boolean;
  detached?: boolean;
}

const watchedSchema = z.object({ watched: z.array(z.object({ resource: z.string() })) });

function nodeChoiceOf({ node, nodes }: StartOptions): NodeChoice {
  if (node === false && nodes) throw new Failure('--nodes cannot be used with --no-node', EXIT.usage);
  if (node === false) return 'none';
  return node || nodes ? 'required' : 'if-possible';
}

async function planOf(dir: string, options: StartOptions): Promise<SandboxPlan> {
  // Parse the settings as the watcher does, so that it is granted exactly the resources that it will watch.
  const watcher = (await loadService('watcher')).settings.read(
    [`--resources=${options.resources || process.env.PODTENDER_RESOURCES || 'pods'}`],
    process.env,
  );
  return {
    dir,
    node: nodeChoiceOf(options),
    nodes: options.nodes === '2' ? 2 : 1,
    kubeconfig: options.kubeconfig && resolve(options.kubeconfig),
    services: parseServices([options.services], SERVICE_NAMES),
    resources: watchedSchema.parse(watcher).watched.map(({ resource }) => resource),
    examples: options.examples ?? false,
    detached: options.detached ?? false,
  };
}

export async function start(options: StartOptions): Promise<void> {
  const plan = await planOf('', options);
  const dir = options.dir ? resolve(options.dir) : mkdtempSync(join(tmpdir(), 'podtender-'));
  await runSandbox({ ...plan, dir }, interruption());
  // After a failure the logs are kept.
  if (!options.dir) rmSync(dir, { recursive: true, force: true });
}

export async function up(options: StartOptions & { dir: string }): Promise<void> {
  const { dir, node, nodes, kubeconfig, services, resources, examples } = await planOf(resolve(options.dir), options);
  const args = [
    `--services=${services.join() || 'none'}`,
    `--resources=${resources.join()}`,
    ...{ required: ['--node'], none: ['--no-node'], 'if-possible': [] }[node],
    ...(nodes > 1 ? [`--nodes=${nodes}`] : []),
    ...(kubeconfig ? [`--kubeconfig=${kubeconfig}`] : []),
    ...(examples ? ['--examples'] : []),
  ];
  await startDetached(dir, args, interruption());
}

function dirWithNode(given: string): string {
  const dir = resolve(given);
  const record = readRecord(dir);
  if (!record?.running) throw new Error(`no sandbox is running in ${dir}`);
  if (!record.hasNode) throw new Error(`the sandbox in ${dir} has no node; start it with --node`);
  return dir;
}

export async function image(
  name: string,
  rootfs: string,
  options: { dir: string; entrypoint?: string[] },
): Promise<void> {
  await importImage(dirWithNode(options.dir), { name, rootfs: resolve(rootfs), entrypoint: options.entrypoint });
  print(`Loaded ${name}. With the tag latest or none, a pod needs imagePullPolicy: IfNotPresent.`);
}

export async function chartImages(options: { dir: string }): Promise<void> {
  const values = await loadChartImages(dirWithNode(options.dir), DIST_DIR);
  const chart = join(DIST_DIR, '..', 'deploy', 'chart');
  print(`Loaded the images. To install the chart with them:

  helm install podtender ${shellQuote(chart)} -n podtender -f ${shellQuote(values)} --wait`);
}

/** Loads the example's database images, unless the sandbox has no node to run them on. */
export async function databaseImages(dir: string): Promise<void> {
  if (readRecord(dir)?.hasNode) await loadDatabaseImages(dir, new Programs({ progress: warn }));
}

export function down({ dir }: { dir: string }): Promise<void> {
  return stopDetached(resolve(dir));
}
