// The objects of a namespace, or those with some labels.
import {
  anyObjectSchema,
  controllerOf,
  isNamespaced,
  kindOf,
  TYPES,
  WORKLOAD_KINDS,
  type Kind,
} from '@podtender/diagnosis';
import { pathOf, unless, type KubeReads } from '@podtender/kube';
import { checkCount, type Member, type Members } from './selection.ts';

const DEFAULT_KINDS: Kind[] = [...WORKLOAD_KINDS, 'pvc', 'migrator'];

export interface Listed {
  namespace: string;
  labelSelector: string | undefined;
  kinds: Kind[] | undefined;
}

/** Lists the objects. Unless kinds are named, it skips any that a workload, a CronJob or a Migrator controls. */
export async function listedMembers({ namespace, labelSelector, kinds }: Listed, reads: KubeReads): Promise<Members> {
  const lists = (kinds ?? DEFAULT_KINDS).map(async (kind) => {
    const scope = isNamespaced(kind) ? namespace : undefined;
    const listing = reads.list({ path: pathOf(TYPES[kind], scope), labelSelector }, (item): Member | undefined => {
      const { metadata } = anyObjectSchema.parse(item);
      const isMade = !kinds && kindOf(controllerOf(metadata)?.kind ?? '') !== undefined;
      if (isMade || metadata.deletionTimestamp) return undefined;
      return { target: { kind, name: metadata.name, namespace: scope }, ifAbsent: 'fault' };
    });
    // Ignore a missing CRD, and a 403, which a workload's own explanation reports.
    return kind === 'migrator' ? ((await unless(listing, 403, 404)) ?? []) : listing;
  });
  const members = (await Promise.all(lists)).flat();
  checkCount(members.length);
  if (members.length > 0) return { members, given: [] };
  throw new Error(
    `nothing${labelSelector ? ` with the labels ${labelSelector}` : ''} is in the namespace ${namespace}`,
  );
}
