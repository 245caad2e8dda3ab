import { firstIssue } from '@podtender/contracts';
import type * as z from 'zod';
import type { Bus } from './bus.ts';

/** The message's value, or undefined when it fails its schema, in which case it is reported and set aside. */
export function decode<T>(bus: Bus, message: { subject: string; text: string }, schema: z.ZodType<T>): T | undefined {
  let json: unknown;
  try {
    json = JSON.parse(message.text);
  } catch {
    bus.observer.setAside(message.subject, 'it is not JSON');
    return undefined;
  }
  const parsed = schema.safeParse(json);
  if (!parsed.success) bus.observer.setAside(message.subject, firstIssue(parsed.error));
  return parsed.data;
}
