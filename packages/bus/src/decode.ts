import { firstIssue } from '@podtender/contracts';
import type * as z from 'zod';
import type { Bus } from './bus.ts';

/** The value of a message's text, or why it has none. */
export function parseMessage<T>(text: string, schema: z.ZodType<T>): { value?: T; why?: string } {
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    return { why: 'it is not JSON' };
  }
  const parsed = schema.safeParse(json);
  return parsed.success ? { value: parsed.data } : { why: firstIssue(parsed.error) };
}

/** The message's value, or undefined when it fails its schema, in which case it is reported and set aside. */
export function decode<T>(bus: Bus, message: { subject: string; text: string }, schema: z.ZodType<T>): T | undefined {
  const { value, why } = parseMessage(message.text, schema);
  if (why !== undefined) bus.observer.setAside(message.subject, why);
  return value;
}
