import type * as z from 'zod';

/** The first thing a schema objected to, on one line: `spec.replicas: expected number`. */
export function firstIssue(error: z.ZodError): string {
  const [issue] = error.issues;
  if (!issue) return error.message;
  return issue.path.length > 0 ? `${issue.path.join('.')}: ${issue.message}` : issue.message;
}
