import type { Pod } from '@podtender/contracts';
import * as z from 'zod';

const gatesSchema = z.array(z.object({ name: z.string() })).catch([]);

/** The names of the pod's scheduling gates, in their order. */
export function gatesOf({ spec }: Pod): string[] {
  return spec.schedulingGates ? gatesSchema.parse(spec.schedulingGates).map(({ name }) => name) : [];
}
