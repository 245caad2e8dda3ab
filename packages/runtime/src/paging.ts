import { BadRequest, type Page } from '@podtender/contracts';

/** Half of NATS's default limit on a message. */
const MAX_PAGE_BYTES = 500_000;

export interface Listing<T> {
  items: T[];
  /** An item's sort key. The next page starts after the last item's key, even if the list has changed meanwhile. */
  orderOf(item: T): string;
  whyStale: string | undefined;
}

function placeOf(token: string | undefined): string {
  const place = Buffer.from(token ?? '', 'base64url');
  if (token && place.toString('base64url') !== token) throw new BadRequest('continue: it is not from an earlier page');
  return place.toString();
}

export function paged<T>(listing: Listing<T>, paging: { limit: number; continue?: string | undefined }): Page<T> {
  const after = placeOf(paging.continue);
  const rest = listing.items
    .map((item) => ({ item, order: listing.orderOf(item) }))
    .filter(({ order }) => order > after)
    .sort((a, b) => (a.order < b.order ? -1 : 1));
  const items: T[] = [];
  let bytes = 0;
  for (const { item } of rest) {
    bytes += Buffer.byteLength(JSON.stringify(item));
    if (items.length === paging.limit || (items.length > 0 && bytes > MAX_PAGE_BYTES)) break;
    items.push(item);
  }
  const last = items.length < rest.length ? rest[items.length - 1] : undefined;
  const token = last && Buffer.from(last.order).toString('base64url');
  return { items, synced: listing.whyStale === undefined, reason: listing.whyStale, continue: token };
}
