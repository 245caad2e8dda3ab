import type { Sources } from './finding.ts';
import { TYPES } from './kinds.ts';
import { anyObjectSchema, controllerOf, type Metadata } from './objects.ts';
import { seen } from './reader.ts';

export interface Owner {
  /** In lower case, and of any kind. */
  kind: string;
  name: string;
  uid: string;
}

const OWNED_KINDS = new Map([
  ['ReplicaSet', TYPES.replicaset],
  ['Job', TYPES.job],
]);

/** The workload that a person would name: the Deployment and not its ReplicaSet, the CronJob and not its Job. */
export async function ownerOf(metadata: Metadata, { reader }: Sources): Promise<Owner | undefined> {
  const direct = controllerOf(metadata);
  if (!direct) return undefined;
  const type = OWNED_KINDS.get(direct.kind);
  const found =
    type && seen(await reader.get(type, anyObjectSchema, { namespace: metadata.namespace, name: direct.name }));
  const { kind, name, uid } = (found && controllerOf(found.metadata)) ?? direct;
  return { kind: kind.toLowerCase(), name, uid };
}
