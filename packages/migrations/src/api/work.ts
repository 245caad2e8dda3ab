// What a Job's container does, in place of what the application's does.
import * as z from 'zod';

export const words = z.array(z.string());

export const workSchema = z.object({ image: z.string().optional(), command: words.optional(), args: words.optional() });
export const variablesSchema = z.object({
  env: z.array(z.looseObject({ name: z.string() })).optional(),
  envFrom: z.array(z.unknown()).optional(),
});
export type Work = z.infer<typeof workSchema> & z.infer<typeof variablesSchema>;

export const postSpecSchema = workSchema.extend({
  delay: z.string().optional(),
  approval: z.string().optional(),
  rollback: z.string().optional(),
});
export const postStepSchema = postSpecSchema.extend(variablesSchema.shape);
export type PostStep = z.infer<typeof postStepSchema>;
