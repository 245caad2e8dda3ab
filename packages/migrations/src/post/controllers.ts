// A controller that podtender does not know, such as Argo Rollouts, Flagger or Knative, may bring old pods back. It is
// done only if its own status says so.
import { objectMetaSchema } from '@podtender/contracts';
import type { ResourceType } from '@podtender/kube';
import * as z from 'zod';
import type { Owner } from '../releases/workloads.ts';

export interface ForeignController {
  /** As kubectl names it, such as `rollout/web`. */
  name: string;
  state: 'done' | 'busy' | 'unknown';
  why?: string;
}

/** Guesses the plural, which an owner reference lacks. An irregular plural is not found, so its state is `unknown`. */
export function typeOf({ apiVersion, kind }: Owner): ResourceType {
  const plural = `${kind
    .toLowerCase()
    .replace(/([^aeiou])y$/, '$1ie')
    .replace(/(s|x|ch|sh)$/, '$1e')}s`;
  return { apiVersion, plural };
}

const count = z.number().optional().catch(undefined);
const text = z.string().optional().catch(undefined);

const statusSchema = z.object({
  // Argo Rollouts writes it as text.
  observedGeneration: z.coerce.number().optional().catch(undefined),
  phase: text,
  abort: z.boolean().optional().catch(undefined),
  conditions: z.array(z.object({ type: z.string(), status: z.string() })).catch([]),
  replicas: count,
  updatedReplicas: count,
  readyReplicas: count,
  latestReadyRevisionName: text,
  traffic: z.array(z.object({ revisionName: text })).catch([]),
});

export const controllerSchema = z.object({
  metadata: objectMetaSchema.extend({ generation: count }),
  status: statusSchema.catch({ conditions: [], traffic: [] }),
});
type Controller = z.infer<typeof controllerSchema>;

const DONE_PHASES = /^(Healthy|Succeeded|Initialized|Ready|Running|Available|Active)$/i;

function whyBusy({ metadata, status }: Controller): string | undefined {
  const { observedGeneration, phase, conditions, replicas, updatedReplicas, traffic } = status;
  if ((observedGeneration ?? Infinity) < (metadata.generation ?? 0)) return 'it has not seen its last change';
  if (phase && !DONE_PHASES.test(phase)) return `its phase is ${phase.slice(0, 40)}`;
  if (status.abort) return 'it was aborted';
  const unmet = conditions.find(({ type, status: is }) =>
    /^(Ready|Available)$/.test(type) ? is !== 'True' : /^(Reconciling|Stalled|Paused)$/.test(type) && is === 'True',
  );
  if (unmet) return `its condition ${unmet.type} is ${unmet.status.slice(0, 40)}`;
  if (updatedReplicas !== undefined && updatedReplicas < (replicas ?? 0)) return 'some of its pods are not updated';
  const routed = traffic.find(({ revisionName }) => revisionName !== status.latestReadyRevisionName);
  return routed && `it still routes to ${routed.revisionName ?? 'another revision'}`;
}

/** `found` is undefined if the runner could not read it. */
export function judgeController(owner: Owner, found: Controller | undefined): ForeignController {
  const name = `${owner.kind.toLowerCase()}/${owner.name}`;
  if (!found)
    return { name, state: 'unknown', why: `the runner cannot get ${typeOf(owner).plural} of ${owner.apiVersion}` };
  const why = whyBusy(found);
  if (why) return { name, state: 'busy', why };
  const { phase, conditions, updatedReplicas, readyReplicas } = found.status;
  const saysSo =
    phase ||
    conditions.some(({ type }) => /^(Ready|Available)$/.test(type)) ||
    (updatedReplicas && readyReplicas === updatedReplicas);
  return saysSo ? { name, state: 'done' } : { name, state: 'unknown', why: 'its status does not say' };
}
