// Reads what the post step must know of the rest of the namespace.
import { hasEnded } from '@podtender/contracts';
import { pathOf, unless } from '@podtender/kube';
import { selectorOf } from '../api/migrator.ts';
import type { Neighbours, Observed } from '../context.ts';
import { latestOf } from '../releases/history.ts';
import { distinct, listWorkloads, scanPods, type Reading } from '../releases/read.ts';
import { controllerOf, kindOf, WORKLOAD_KINDS, type Owner } from '../releases/workloads.ts';
import { controllerSchema, judgeController, typeOf, type ForeignController } from './controllers.ts';
import { entryFinder, olderPods } from './older.ts';

/** Knative has the longest chain of owners: a Deployment's Revision, Configuration and Service. */
const MAX_OWNER_DEPTH = 4;

/** Follows the chain of owners, and judges the rollout by the topmost controller that can be read. */
async function readController(reading: Reading, owner: Owner, depth = 1): Promise<ForeignController | undefined> {
  const { kube, namespace, signal } = reading;
  const found = await unless(kube.get(pathOf(typeOf(owner), namespace, owner.name), controllerSchema, signal), 403);
  if (!found) return depth === 1 ? judgeController(owner, undefined) : undefined;
  const above = depth < MAX_OWNER_DEPTH ? controllerOf(found.metadata) : undefined;
  return (above && (await readController(reading, above, depth + 1))) ?? judgeController(owner, found);
}

/** Undefined unless the post step waits, and no selected pod is in its way. */
export async function readNeighbours(reading: Reading, observed: Observed): Promise<Neighbours | undefined> {
  const { migrator } = observed;
  const view = { ...observed, status: migrator.status };
  const entry = latestOf(view.status);
  if (entry?.post?.state !== 'Waiting' || olderPods(entry, view).length > 0) return undefined;
  const [selects, entryFor] = [selectorOf(migrator), entryFinder(view)];
  const [pods, ...lists] = await Promise.all([
    scanPods(reading, undefined, (pod) =>
      !selects(pod.metadata.labels) && !hasEnded(pod) && entryFor(pod) ? pod : undefined,
    ),
    ...WORKLOAD_KINDS.map((kind) =>
      listWorkloads(
        reading,
        kind,
        ({ template }) => selects(template.metadata.labels) || entryFor(template) !== undefined,
      ),
    ),
  ]);
  const sources = lists.flat();
  // A pod that runs to completion, such as a workflow's, has no rollout to wait for.
  const servers = [...observed.pods, ...pods].filter(
    (pod) => !hasEnded(pod) && (pod.spec.restartPolicy ?? 'Always') === 'Always',
  );
  const owners = [
    ...sources.flatMap(({ kind, controller }) => (kind === 'Job' || kind === 'CronJob' ? [] : controller)),
    ...servers.map(({ metadata }) => controllerOf(metadata)),
  ];
  const foreign = distinct(owners).filter((owner) => !kindOf(owner));
  const controllers = await Promise.all(foreign.map((owner) => readController(reading, owner)));
  return {
    pods,
    sources,
    controllers: [...new Map(controllers.flatMap((each) => (each ? [[each.name, each] as const] : []))).values()],
  };
}
