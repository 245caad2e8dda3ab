import { sleep, waitFor } from '@podtender/async';
import { podSchema, type Pod } from '@podtender/contracts';
import { pathOf, PODS, unless, type Kube } from '@podtender/kube';
import { fuseJobManifest, SANDBOX_NODE_LABEL } from '@podtender/sandbox';
import { parse } from 'yaml';
import * as z from 'zod';
import { podCells } from '../columns.ts';
import { harmless, print, Table } from '../output.ts';

const JOBS = { apiVersion: 'batch/v1', plural: 'jobs' };
const NAMESPACES = { apiVersion: 'v1', plural: 'namespaces' };
const namedSchema = z.object({
  metadata: z.object({ name: z.string(), labels: z.record(z.string(), z.string()).optional() }),
});
const jobSchema = z.object({ status: z.object({ completionTime: z.string().optional() }) });
const eventSchema = z.object({
  reason: z.string(),
  message: z.string(),
  source: z.object({ component: z.string().optional() }),
});
const listOf = <T>(item: z.ZodType<T>): z.ZodType<{ items: T[] }> => z.object({ items: z.array(item) });

/** Long enough to pull an image and install bindfs, in a cluster that has to. */
const STEP_TIMEOUT_MS = 300_000;
const STUCK_FOR_MS = 3000;

/** Shows the example Job hanging, and then finishing, in a namespace of its own. */
export class Demonstration {
  #namespace: string | undefined;

  constructor(
    private readonly kube: Kube,
    private readonly signal: AbortSignal,
  ) {}

  /** False when the cluster has no node to run it on. */
  async showHungJob(): Promise<boolean> {
    const { items: nodes } = await this.kube.read({ path: '/api/v1/nodes', query: { limit: 1 } }, listOf(namedSchema));
    if (!nodes[0]) {
      print(
        '\nThe example Job needs a node, and this cluster has none. With kind, try: npm start -- --kubeconfig FILE --examples',
      );
      return false;
    }
    const body = { metadata: { generateName: 'podtender-demo-' } };
    this.#namespace = (
      await this.kube.read({ method: 'POST', path: pathOf(NAMESPACES), body }, namedSchema)
    ).metadata.name;
    const job: unknown = parse(fuseJobManifest(nodes[0].metadata.labels?.[SANDBOX_NODE_LABEL] === 'true'));
    print(
      `\nA Job in the namespace ${this.#namespace} reads a file through a FUSE sidecar (bindfs), with no unmounter running.`,
    );
    await this.kube.send({ method: 'POST', path: pathOf(JOBS, this.#namespace), body: job });
    await this.#until("the Job's work to end", async () =>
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
    await this.#until(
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

  async remove(): Promise<void> {
    if (this.#namespace)
      await unless(this.kube.send({ method: 'DELETE', path: pathOf(NAMESPACES, undefined, this.#namespace) }), 404);
  }

  async #until(what: string, probe: () => Promise<unknown>): Promise<void> {
    const hint = `${what} (see \`kubectl describe pods -n ${this.#namespace ?? ''}\`)`;
    await waitFor(hint, async () => Boolean(await probe()), {
      timeoutMs: STEP_TIMEOUT_MS,
      intervalMs: 250,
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
