import * as z from 'zod';

export const ATTACHMENT_EVENT_KINDS = [
  // These are about a disk. The event's name is the blob's name without `.vhd`.
  ...(['staged', 'formatted', 'grown', 'refused', 'unstaged'] as const),
  // These are about a pod that uses it.
  ...(['published', 'stalled', 'resumed', 'failed', 'evicted', 'eviction-waiting', 'unpublished'] as const),
] as const;

/** What events of the topic `attachment` add to `data`. */
export const attachmentEventDataSchema = z.looseObject({
  node: z.string(),
  uri: z.string().describe("The disk's blob, which is the volume's `volumeHandle`."),
  claim: z.string().optional().describe('`namespace/name` of the claim that the disk was made for.'),
});
export type AttachmentEventData = z.infer<typeof attachmentEventDataSchema>;
