// The HTTP API that waiters poll. It has no authentication, so it reveals only whether a release is migrated.
import { messageOf, Wake } from '@podtender/async';
import { firstIssue, keyOf, type ObjectName } from '@podtender/contracts';
import { whyWaiting } from '@podtender/migrations';
import type { Manager } from '@podtender/runtime';
import type { FastifyInstance } from 'fastify';
import * as z from 'zod';
import type { Settings } from './config.ts';
import type { Migrators } from './migrators.ts';

const objectName = z
  .string()
  .max(253)
  .regex(/^[a-z0-9][-a-z0-9.]*$/, 'expected the name of an object');
const questionSchema = z.object({
  targetImage: z.string(),
  revision: z.string().optional(),
  migratorNamespace: objectName,
  migratorName: objectName,
  /** The reason that the waiter has already logged. */
  known: z.string().optional(),
});
type Question = z.infer<typeof questionSchema>;

const HOLD_MS = 20_000;
const RECHECK_MS = 2000;
const MAX_QUESTION_BYTES = 16_384;

function migratorOf({ migratorNamespace, migratorName }: Question): ObjectName {
  return { namespace: migratorNamespace, name: migratorName };
}

export class WaiterApi {
  readonly #held = new Map<string, Set<Wake>>();
  #heldCount = 0;

  constructor(
    private readonly manager: Manager<Settings>,
    private readonly migrators: Migrators,
  ) {
    manager.metrics.gauge('waiters', 'Waiters whose request is held open.', [], () => [[{}, this.#heldCount]]);
    migrators.view.listeners.add({ onChange: ({ key }) => this.#held.get(key)?.forEach((wake) => wake.call()) });
  }

  serve(server: FastifyInstance, closing: AbortSignal): void {
    // migrations-operator's protocol ignores the content type, so parse every body as JSON.
    server.removeAllContentTypeParsers();
    server.addContentTypeParser('*', { parseAs: 'string' }, server.getDefaultJsonParser('error', 'error'));
    const route = (path: string, answer: (question: Question) => Promise<unknown>): void =>
      void server.post(path, { bodyLimit: MAX_QUESTION_BYTES }, async (request, reply) => {
        const { data, error } = questionSchema.safeParse(request.body);
        if (!data) return reply.code(400).send({ message: firstIssue(error) });
        try {
          return await answer(data);
        } catch (failure) {
          this.manager.log.warn({ object: keyOf(migratorOf(data)) }, `cannot answer a waiter: ${messageOf(failure)}`);
          return reply.code(503).send({ message: 'the injector cannot read the Migrator' });
        }
      });
    route('/api/ready', async (question) => String((await this.#whyWaiting(question)) === undefined));
    route('/api/wait', async (question) => {
      const why = await this.#nextNews(question, closing);
      return { ready: why === undefined, why };
    });
    server.get('/healthz', () => 'ok\n');
  }

  /** The bus is trusted to keep a pod waiting, but only the API server can release it. */
  async #whyWaiting(question: Question): Promise<string | undefined> {
    const named = migratorOf(question);
    const why = this.migrators.isFresh(named.namespace)
      ? whyWaiting(this.migrators.peek(named), question.targetImage, question.revision)
      : undefined;
    return why ?? whyWaiting(await this.migrators.read(named), question.targetImage, question.revision);
  }

  /** Waits until the answer differs from the one that the waiter has, or the time is up. */
  async #nextNews(question: Question, closing: AbortSignal): Promise<string | undefined> {
    if (this.#heldCount >= this.manager.settings.maxWaiters) return this.#whyWaiting(question);
    const key = keyOf(migratorOf(question));
    const wake = new Wake();
    const wakes = (this.#held.get(key) ?? new Set<Wake>()).add(wake);
    const deadline = performance.now() + HOLD_MS;
    this.#held.set(key, wakes);
    this.#heldCount++;
    try {
      for (;;) {
        const why = await this.#whyWaiting(question);
        if (why === undefined || why !== question.known || closing.aborted || performance.now() > deadline) return why;
        // All waiters look again at the same moment, and so share one call to the API server.
        await wake.wait(RECHECK_MS - (Date.now() % RECHECK_MS), closing);
      }
    } finally {
      this.#heldCount--;
      wakes.delete(wake);
      if (wakes.size === 0) this.#held.delete(key);
    }
  }
}
