import * as z from 'zod';

/** A request that any one replica answers, on `podtender.rpc.<service>.<method>`. */
export interface LookUp<Request extends z.ZodType = z.ZodType, Reply extends z.ZodType = z.ZodType> {
  service: string;
  method: string;
  description: string;
  request: Request;
  reply: Reply;
}

export const pagingShape = {
  limit: z.number().int().min(1).max(1000).default(500).describe('A page may hold fewer, to fit a message.'),
  continue: z.string().optional().describe("The previous page's `continue`."),
};

export interface Paging {
  limit?: number | undefined;
  continue?: string | undefined;
}

export interface Page<T> {
  items: T[];
  /** False when the items are the last known state, which may be stale. */
  synced: boolean;
  /** Why it is not synced. */
  reason?: string | undefined;
  /** Present when there is another page. */
  continue?: string | undefined;
}

export function pageOf<T>(item: z.ZodType<T>): z.ZodType<Page<T>> {
  return z.looseObject({
    items: z.array(item),
    synced: z.boolean(),
    reason: z.string().optional(),
    continue: z.string().optional(),
  });
}
