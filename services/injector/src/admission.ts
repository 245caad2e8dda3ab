import { finished } from 'node:stream/promises';
import { messageOf, withDeadline } from '@podtender/async';
import { firstIssue } from '@podtender/contracts';
import { JOBS, pathOf } from '@podtender/kube';
import {
  fencedBy,
  jobSchema,
  mayFence,
  MIGRATION_POD,
  NO_WAIT,
  releaseOf,
  REQUIRED,
  runsBeforeDeploy,
  whyUnlabelled,
  type Migrator,
} from '@podtender/migrations';
import type { Manager } from '@podtender/runtime';
import type { FastifyInstance, FastifyReply } from 'fastify';
import type { Settings } from './config.ts';
import { addAnnotation, injection } from './inject.ts';
import type { Migrators } from './migrators.ts';
import {
  createsPod,
  creationSchema,
  MAX_REVIEW_BYTES,
  replyTo,
  reviewSchema,
  UNCHANGED,
  type NewPod,
  type Verdict,
} from './review.ts';

const WEBHOOK_PATH = '/mutate-v1-pod';
const OUTCOMES = ['unchanged', 'held', 'denied', 'malformed', 'failed'] as const;

function verdictOn(pod: NewPod, found: Migrator[], required: boolean, settings: Settings): Verdict {
  if (found.length === 0) return required ? { denial: 'no migrators found matching pod' } : UNCHANGED;
  const denial = found.map((migrator) => whyUnlabelled(pod, migrator)).find(Boolean);
  return denial ? { denial } : { patch: injection(pod, found, settings) };
}

export function serveAdmission(server: FastifyInstance, manager: Manager<Settings>, migrators: Migrators): void {
  const { settings, log } = manager;
  const counts = new Map<(typeof OUTCOMES)[number], number>();
  const count = (outcome: (typeof OUTCOMES)[number]): void => void counts.set(outcome, (counts.get(outcome) ?? 0) + 1);
  manager.metrics.total('admissions_total', 'Admission reviews, by how they ended.', ['outcome'], () =>
    OUTCOMES.map((outcome) => [{ outcome }, counts.get(outcome) ?? 0]),
  );

  /** Whether the pod belongs to a pre-deploy hook, by the annotations of a bare pod or of the pod's Job. */
  const isEarlyHook = async (namespace: string, pod: NewPod, found: Migrator[]): Promise<boolean> => {
    if (found.some(({ spec, status }) => fencedBy(status, releaseOf(pod, spec)))) return false;
    const owner = pod.metadata.ownerReferences?.find(({ controller }) => controller);
    if (owner?.kind !== 'Job') return !owner && runsBeforeDeploy(pod.metadata.annotations, found);
    const path = pathOf(JOBS, namespace, owner.name);
    const job = await withDeadline(undefined, settings.lookUpTimeout, (signal) =>
      manager.kube.get(path, jobSchema, signal),
    );
    return runsBeforeDeploy(job?.metadata.annotations, found);
  };
  const judge = async (namespace: string, pod: NewPod): Promise<Verdict> => {
    const { labels, annotations } = pod.metadata;
    if (annotations?.[NO_WAIT] === 'true' || labels?.[MIGRATION_POD] !== undefined) return UNCHANGED;
    const required = annotations?.[REQUIRED] === 'true';
    let found = migrators.selecting(namespace, labels);
    // The Migrator of a required pod may be too new to have reached the bus.
    if (!found || (required && found.length === 0)) found = await migrators.readSelecting(namespace, labels);
    // A new fence may not have reached the bus yet.
    if (found.some(mayFence)) found = await migrators.reread(found);
    const verdict = verdictOn(pod, found, required, settings);
    const isHeldUp = 'denial' in verdict || verdict.patch.length > 0;
    return isHeldUp && (await isEarlyHook(namespace, pod, found))
      ? { patch: addAnnotation(pod, NO_WAIT, 'true') }
      : verdict;
  };
  const malformed = (reply: FastifyReply, cause: string): FastifyReply => {
    count('malformed');
    return reply.code(400).send({ message: `this is not an AdmissionReview of a pod: ${cause}` });
  };

  // Drain the request first, or a client that is still sending would see a broken connection instead of the status.
  server.addHook('onError', async ({ raw }) => {
    count('malformed');
    await finished(raw.resume()).catch(() => undefined);
  });
  server.post(WEBHOOK_PATH, { bodyLimit: MAX_REVIEW_BYTES }, async (request, reply) => {
    const { data: review, error } = reviewSchema.safeParse(request.body);
    if (!review) return malformed(reply, firstIssue(error));
    if (!createsPod(review)) return replyTo(review, UNCHANGED);
    const creation = creationSchema.safeParse(review.request);
    if (!creation.success) return malformed(reply, firstIssue(creation.error));
    const { namespace, object: pod } = creation.data;
    try {
      const verdict = await judge(namespace, pod);
      if ('denial' in verdict) count('denied');
      else count(verdict.patch.length > 0 ? 'held' : 'unchanged');
      return replyTo(review, verdict);
    } catch (failure) {
      const message = `podtender cannot tell whether the pod must wait for a migration: ${messageOf(failure)}`;
      count('failed');
      log.warn({ namespace }, message);
      if (pod.metadata.annotations?.[REQUIRED] === 'true') return replyTo(review, { denial: message });
      // Not a denial, so that the webhook's failure policy decides, and only namespaces with a Migrator are affected.
      return reply.code(503).send({ message });
    }
  });
}
