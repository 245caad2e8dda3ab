import * as z from 'zod';

export const INCIDENT_EVENT_KINDS = ['opened', 'resolved'] as const;

/** What events of the topic `incident` add to `data`, whose `name` and `uid` are the workload's. */
export const incidentEventDataSchema = z.looseObject({
  incident: z.string().describe('The same in the event that opens it and the one that resolves it.'),
  kind: z.string().describe('Of the workload, in lower case.'),
  cause: z.string().describe('As `podtender explain` has it.'),
  concerns: z.string().describe('podtender or kubernetes'),
  why: z.string(),
  next: z.array(z.string()).describe('What to do. Each entry is a sentence or a command.'),
  pods: z.number().describe('How many it holds.'),
  since: z.string(),
});
export type IncidentEventData = z.infer<typeof incidentEventDataSchema>;
