import { hash } from 'node:crypto';
import { checkSelector } from '@podtender/kube';
import { lenientObject } from '@podtender/runtime/settings';
import * as z from 'zod';
import { BUILT_IN, METADATA, type AllowList } from './allow-lists.ts';
import { forbiddenPart } from './trim.ts';

export const resourceNameSchema: z.ZodType<string, string> = z
  .string()
  .trim()
  .toLowerCase()
  .regex(/^[a-z][-a-z0-9]*(\.[a-z0-9][-a-z0-9]*)*$/, 'expected a plural with its group, such as deployments.apps')
  .refine(
    (name) => !/^secrets?(\.v1)?$/.test(name),
    'Secrets are refused, since the bus must hold none; leave them out',
  );

/** Takes JSONPath's spelling too: `.spec.containers[*].name`. */
const fieldSchema = z
  .string()
  .transform((path) => path.trim().replace(/^\$?\.|\[\*?\]/g, ''))
  .superRefine((path, context) => {
    const part = forbiddenPart(path);
    const remedy = part === 'annotations' ? 'list their keys under `annotations`' : 'leave it out';
    if (!/^[\w$-]+(\.[\w$-]+)*$/.test(path)) context.addIssue(`"${path}" is not a path such as spec.replicas`);
    else if (part) context.addIssue(`"${path}" could carry secrets to the bus; ${remedy}`);
  });

/** One entry of the resources file. */
export const resourceEntrySchema = lenientObject({
  resource: resourceNameSchema,
  fields: z.array(fieldSchema).default([]),
  annotations: z.array(z.string().trim().min(1)).default([]),
  labelSelector: z.string().trim().superRefine(checkSelector).optional(),
  fieldSelector: z.string().trim().optional(),
});
export type ResourceEntry = z.infer<typeof resourceEntrySchema>;

export interface WatchedResource {
  resource: string;
  allowList: AllowList;
  labelSelector: string | undefined;
  fieldSelector: string | undefined;
  /** A hash of everything that decides what is published. A feed that was stored under another hash is listed again. */
  hash: string;
}

function merge(resource: string, entries: ResourceEntry[]): WatchedResource {
  const builtIn = Object.hasOwn(BUILT_IN, resource) ? BUILT_IN[resource] : undefined;
  const lists = [METADATA, builtIn, ...entries];
  const union = (key: 'fields' | 'annotations'): string[] => [...new Set(lists.flatMap((list) => list?.[key] ?? []))];
  const both = (key: 'labelSelector' | 'fieldSelector'): string | undefined =>
    entries.flatMap((entry) => entry[key] || []).join(',') || undefined;
  const watched = {
    resource,
    allowList: { fields: union('fields'), annotations: union('annotations'), occasional: builtIn?.occasional },
    labelSelector: both('labelSelector'),
    fieldSelector: both('fieldSelector'),
  };
  return { ...watched, hash: hash('sha256', JSON.stringify(watched)).slice(0, 16) };
}

/** Users' entries add to the built-in allow-lists, so they cannot take away a field that a service needs. */
export function watchedResources(names: string[], entries: ResourceEntry[]): WatchedResource[] {
  const resources = new Set([...names, ...entries.map((entry) => entry.resource)]);
  return [...resources].map((resource) =>
    merge(
      resource,
      entries.filter((entry) => entry.resource === resource),
    ),
  );
}
