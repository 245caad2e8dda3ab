// Reviews the steps that Kubernetes' own controllers take in a rollout. Whatever goes wrong here, the step is allowed.
import { messageOf, sleep, withDeadline } from '@podtender/async';
import { firstIssue } from '@podtender/contracts';
import { pathOf } from '@podtender/kube';
import {
  CONTROLLER_REVISIONS,
  isOutdatedStep,
  revisionOf,
  revisionSchema,
  conditionsLag,
  getMigrator,
  getWorkload,
  kindOf,
  removedSchema,
  templateMayStart,
  whyKept,
  workloadFrom,
  workloadRemoving,
} from '@podtender/migrations';
import type { Manager } from '@podtender/runtime';
import type { FastifyInstance } from 'fastify';
import type { Settings } from './config.ts';
import type { Migrators } from './migrators.ts';
import { MAX_REVIEW_BYTES, replyTo, reviewSchema, UNCHANGED, type Review, type Verdict } from './review.ts';
import { ROLLOUT_PATH } from './webhook-configurations.ts';

/** Both waits are shorter than the webhook's timeout. */
const LOOK_UP_MS = 4000;
const CATCH_UP_MS = 2000;
const RECHECK_MS = 20;

export function serveRolloutAdmission(server: FastifyInstance, manager: Manager<Settings>, migrators: Migrators): void {
  const { kube, log } = manager;
  const refused = manager.metrics.counter(
    'rollout_steps_refused_total',
    'Removals of old pods that waited for a migration.',
    [],
  );

  /** The bus only filters; the decision is made from the API server. */
  const judgeRemoval = async (
    { namespace = '', name, object, oldObject }: Review['request'],
    signal: AbortSignal,
  ): Promise<Verdict> => {
    const old = removedSchema.parse(oldObject);
    const after = object ? removedSchema.parse(object) : undefined;
    const owner = workloadRemoving(old, after);
    // A request with no name deletes a whole collection, as when the namespace goes.
    if (!owner || !name) return UNCHANGED;
    const { labels } = old.metadata;
    const known = migrators.selecting(namespace, labels) ?? (await migrators.readSelecting(namespace, labels));
    const workload =
      known.length > 0 ? await getWorkload({ kube, namespace, signal }, owner.kind, owner.name) : undefined;
    if (workload?.metadata.uid !== owner.uid) return UNCHANGED;
    if (workload.status.observedGeneration < workload.metadata.generation) {
      const path = pathOf(CONTROLLER_REVISIONS, namespace, revisionOf(old));
      const revision = after
        ? revisionSchema.parse(oldObject)
        : revisionOf(old) && (await kube.get(path, revisionSchema, signal));
      if (isOutdatedStep(old, after, revision || undefined, workload))
        return { denial: `${workload.name} has been rolled back to the template of ${old.metadata.name}`, code: 409 };
    }
    const doubtful = known.filter((migrator) => !templateMayStart(workload, migrator));
    const found = await Promise.all(doubtful.map(({ metadata }) => getMigrator(kube, metadata, signal)));
    const denial = found.map((migrator) => migrator && whyKept(old, workload, migrator)).find(Boolean);
    if (!denial) return UNCHANGED;
    refused.inc();
    return { denial, code: 403 };
  };

  /** Delays a workload's status update for a new template until its Migrators' conditions catch up, or time is up. */
  const awaitConditions = async ({ namespace = '', kind, object }: Review['request']): Promise<Verdict> => {
    const known = kindOf({ apiVersion: 'apps/v1', kind: kind?.kind ?? '' });
    const workload = known && workloadFrom(known, object);
    const deadline = performance.now() + CATCH_UP_MS;
    const lags = (): boolean =>
      Boolean(
        workload &&
        migrators
          .selecting(namespace, workload.template.metadata.labels)
          ?.some((each) => conditionsLag(workload, each)),
      );
    while (lags() && performance.now() < deadline) await sleep(RECHECK_MS);
    return UNCHANGED;
  };

  server.post(ROLLOUT_PATH, { bodyLimit: MAX_REVIEW_BYTES }, async ({ body }, reply) => {
    const { data: review, error } = reviewSchema.safeParse(body);
    if (!review) return reply.code(400).send({ message: `this is not an AdmissionReview: ${firstIssue(error)}` });
    const { request } = review;
    try {
      const verdict =
        request.subResource === 'status'
          ? await awaitConditions(request)
          : await withDeadline(undefined, LOOK_UP_MS, (signal) => judgeRemoval(request, signal));
      return replyTo(review, verdict);
    } catch (failure) {
      log.warn(
        { namespace: request.namespace },
        `cannot tell whether an old pod must stay, so it may go: ${messageOf(failure)}`,
      );
      return replyTo(review, UNCHANGED);
    }
  });
}
