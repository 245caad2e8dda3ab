import { objectMetaSchema, stringMap } from '@podtender/contracts';
import { listAll, pathOf, PODS, type Kube } from '@podtender/kube';
import * as z from 'zod';
import type { ReleaseName } from './helm.ts';

export const COMPONENT = 'app.kubernetes.io/component';

const podSchema = z.object({
  metadata: objectMetaSchema.extend({ labels: stringMap.default({}) }),
  spec: z.object({ nodeName: z.string().optional() }),
  status: z.object({
    conditions: z
      .array(z.object({ type: z.string(), status: z.string(), lastTransitionTime: z.string().nullish() }))
      .default([]),
  }),
});
export type ReleasePod = z.infer<typeof podSchema>;

export function releaseSelector({ name }: ReleaseName): string {
  return `app.kubernetes.io/name=podtender,app.kubernetes.io/instance=${name}`;
}

export function podsOfRelease(kube: Kube, release: ReleaseName): Promise<ReleasePod[]> {
  const collection = { path: pathOf(PODS, release.namespace), labelSelector: releaseSelector(release) };
  return listAll(kube, collection, (item) => podSchema.parse(item));
}

export function isReady({ status }: ReleasePod): boolean {
  return status.conditions.some((each) => each.type === 'Ready' && each.status === 'True');
}

/** When the last of them became Ready, in milliseconds since 1970. Undefined unless all are. */
export function allReadySince(pods: ReleasePod[]): number | undefined {
  const live = pods.filter(({ metadata }) => !metadata.deletionTimestamp);
  const times = live.map(({ status }) => status.conditions.find(({ type }) => type === 'Ready')?.lastTransitionTime);
  return live.every(isReady) ? Math.max(0, ...times.map((time) => Date.parse(time ?? '') || 0)) : undefined;
}
