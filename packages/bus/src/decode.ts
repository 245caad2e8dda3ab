import { firstIssue } from '@podtender/contracts';
import type * as z from 'zod';
import type { Bus } from './bus.ts';

/** Parses a message's JSON text against a schema. Returns the value, or why the text is invalid. */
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

/** Parses a message. One that fails its schema is reported to the observer, and the result is undefined. */
export function decode<T>(bus: Bus, message: { subject: string; text: string }, schema: z.ZodType<T>): T | undefined {
  const { value, why } = parseMessage(message.text, schema);
  if (why !== undefined) bus.observer.setAside(message.subject, why);
  return value;
}
