import { stringMap } from '@podtender/contracts';
import { listAll, NODES, pathOf, selectorText, unless, type Kube } from '@podtender/kube';
import * as z from 'zod';

const nodeSchema = z.object({ metadata: z.object({ name: z.string(), labels: stringMap.default({}) }) });

/** The nodes that have these labels. Undefined when the user may not list nodes. */
export function nodesSelectedBy(
  kube: Kube,
  matchLabels: Record<string, string> = {},
): Promise<{ name: string; labels: Record<string, string> }[] | undefined> {
  const collection = { path: pathOf(NODES), labelSelector: selectorText({ matchLabels }) };
  return unless(
    listAll(kube, collection, (item) => nodeSchema.parse(item).metadata),
    403,
  );
}
