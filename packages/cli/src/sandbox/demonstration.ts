import { join } from 'node:path';
import { sleep } from '@podtender/async';
import { podSchema, type Pod } from '@podtender/contracts';
import { JOBS, NAMESPACES, pathOf, PODS, unless, type Kube } from '@podtender/kube';
import { exampleManifest, SANDBOX_NODE_LABEL, type ExampleName } from '@podtender/manifests';
import { run } from '@podtender/programs';
import { apply, waitWhileProgressing } from '@podtender/sandbox';
import { parseAllDocuments } from 'yaml';
import * as z from 'zod';
import { podCells } from '../columns.ts';
import { harmless, print, Table } from '../output.ts';
import { DIST_DIR } from '../services.ts';

const namedSchema = z.object({
  metadata: z.object({ name: z.string(), labels: z.record(z.string(), z.string()).optional() }),
});
const manifestSchema = z.looseObject({
  apiVersion: z.string(),
  kind: z.string(),
  metadata: z.looseObject({ name: z.string() }),
});
const jobSchema = z.object({ status: z.object({ completionTime: z.string().optional() }) });
const eventSchema = z.object({
  reason: z.string(),
  message: z.string(),
  source: z.object({ component: z.string().optional() }),
});
const listOf = <T>(item: z.ZodType<T>): z.ZodType<{ items: T[] }> => z.object({ items: z.array(item) });

/** Long enough to pull an image and install bindfs, in a cluster that has to. */
const STALL_TIMEOUT_MS = 300_000;
const STUCK_FOR_MS = 3000;

/** Shows each service at work on the examples, in a namespace of their own. */
export class Demonstration {
  #namespace: string | undefined;
  #inSandbox = false;

  constructor(
    readonly kube: Kube,
    private readonly signal: AbortSignal,
  ) {}

  /** Runs the example Job until it hangs. False when the cluster has no node to run it on. */
  async showHungJob(): Promise<boolean> {
    const { items: nodes } = await this.kube.read({ path: '/api/v1/nodes', query: { limit: 1 } }, listOf(namedSchema));
    if (!nodes[0]) {
      print(
        '\nThe example Job needs a node, and this cluster has none. With kind, try: npm start -- --kubeconfig FILE --examples',
      );
      return false;
    }
    this.#inSandbox = nodes[0].metadata.labels?.[SANDBOX_NODE_LABEL] === 'true';
    const namespace = await this.apply('fuse-job');
    print(
      `\nA Job in the namespace ${namespace} reads a file through a FUSE sidecar (bindfs), with no unmounter running.`,
    );
    await this.until("the Job's work to end", async () =>
      (await this.#pod())?.status?.containerStatuses?.some(({ name, state }) => name === 'app' && state?.terminated),
    );
    await sleep(STUCK_FOR_MS, this.signal);
    const hung = (await this.#pod())?.status?.phase === 'Running';
    print(
      hung
        ? 'Its work is done, but the sidecar runs on, so the Job is stuck:\n'
        : 'Something else has stopped its sidecar:\n',
    );
    await this.#printPod();
    return true;
  }

  async showCompletion(): Promise<void> {
    const path = pathOf(JOBS, this.#namespace, 'fuse-job');
    await this.until(
      'the Job to complete',
      async () => (await this.kube.read({ path }, jobSchema)).status.completionTime,
    );
    const { items } = await this.kube.read(
      { path: `/api/v1/namespaces/${this.#namespace ?? ''}/events` },
      listOf(eventSchema),
    );
    const ours = items.filter(({ source }) => source.component?.startsWith('podtender-'));
    print();
    for (const { reason, message } of ours.sort((a, b) => b.reason.localeCompare(a.reason)))
      print(harmless(`  ${reason}: ${message}`));
    print('\nThe Job has completed:\n');
    await this.#printPod();
  }

  async showApplications(env: Record<string, string>): Promise<void> {
    const namespace = await this.apply('spark-app');
    print('Pods are grouped into applications. Here are a Spark driver and its executor, which only sleep:');
    await this.command(env, 'apps', 'wait');
    await this.show(env, 'apps', '-n', namespace);
  }

  /** A RuntimeClass is cluster-scoped, so this runs only in the sandbox's own cluster. */
  async showRuntimeClass(env: Record<string, string>): Promise<void> {
    await this.apply('runtime-class');
    print('A RuntimeClass is resolved from the bus, and joined with the nodes:');
    await this.until('the class to be known', () =>
      this.show(env, 'runtime-class', 'podtender-example').then(() => true),
    );
  }

  async remove(): Promise<void> {
    if (this.#namespace)
      await unless(this.kube.send({ method: 'DELETE', path: pathOf(NAMESPACES, undefined, this.#namespace) }), 404);
  }

  /** Applies an example, and returns the examples' namespace, which the first call creates. */
  async apply(example: ExampleName): Promise<string> {
    const body = { metadata: { generateName: 'podtender-demo-' } };
    const namespace = (this.#namespace ??= (
      await this.kube.read({ method: 'POST', path: pathOf(NAMESPACES), body }, namedSchema)
    ).metadata.name);
    await this.until('its ServiceAccount', () =>
      this.kube.send({ path: `/api/v1/namespaces/${namespace}/serviceaccounts/default` }),
    );
    for (const document of parseAllDocuments(exampleManifest(example, this.#inSandbox))) {
      const manifest = manifestSchema.parse(document.toJS());
      await apply(this.kube, {
        ...manifest,
        metadata: { ...manifest.metadata, ...(manifest.kind !== 'RuntimeClass' && { namespace }) },
      });
    }
    return namespace;
  }

  command(env: Record<string, string>, ...args: string[]): Promise<string> {
    return run([process.execPath, join(DIST_DIR, 'podtender.mjs'), ...args], { env, signal: this.signal });
  }

  async show(env: Record<string, string>, ...args: string[]): Promise<void> {
    const output = await this.command(env, ...args);
    print(`\n  $ podtender ${args.join(' ')}\n${output.replace(/^(?=.)/gm, '  ')}`);
  }

  async until(what: string, probe: () => Promise<unknown>): Promise<void> {
    const hint = `${what} (see \`kubectl describe pods -n ${this.#namespace ?? ''}\`)`;
    await waitWhileProgressing(hint, async () => Boolean(await probe()), {
      stallTimeoutMs: STALL_TIMEOUT_MS,
      signal: this.signal,
    });
  }

  async #pod(): Promise<Pod | undefined> {
    return (await this.kube.read({ path: pathOf(PODS, this.#namespace) }, listOf(podSchema))).items[0];
  }

  async #printPod(): Promise<void> {
    const pod = await this.#pod();
    new Table(['  NAME', 'READY', 'STATUS', 'RESTARTS']).print(
      pod ? [[`  ${pod.metadata.name}`, ...podCells(pod)]] : [],
    );
    print();
  }
}
