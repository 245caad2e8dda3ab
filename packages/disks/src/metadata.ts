/**
 * The keys of a disk's blob metadata. They are lower-case letters alone: Azure ignores case, and proxies drop headers
 * with an underscore. Setting metadata replaces all of it, so every writer reads and merges, under the lease.
 */
export const METADATA = {
  /** The installation that made the blob, and that alone may delete it. */
  installation: 'podtenderinstallation',
  /** The uid of the claim that it was made for. */
  claimUid: 'podtenderclaimuid',
  /** That claim as `namespace/name`, for people. */
  claim: 'podtenderclaim',
  /** That claim's class, for an import. */
  storageClass: 'podtenderclass',
  /** The size in bytes before a growth that is not finished. A node refuses a blob that has it. */
  growingFrom: 'podtendergrowingfrom',
  /** On an unfinished clone: its source's ETag, and how many bytes have been copied. */
  copying: 'podtendercopying',
  /** On a finished clone: its sequence number when the copy ended. */
  copied: 'podtendercopied',
  /** The node that last took the lease. It means nothing while the blob is not leased. */
  node: 'podtendernode',
  /** Set from before the first mkfs until before the first mount. Only such a blob may be formatted again. */
  formatting: 'podtenderformatting',
} as const;

export type Metadata = Record<string, string>;

/** Who a blob was created for. A field is empty if the blob's metadata lacks it. */
export interface Owner {
  installation: string;
  claimUid: string;
}

export function ownerOf(metadata: Metadata): Owner {
  return { installation: metadata[METADATA.installation] ?? '', claimUid: metadata[METADATA.claimUid] ?? '' };
}

/** Judged by the blob's sequence number, which a node increments before it writes. */
export function wasEverMounted({ metadata, sequenceNumber }: { metadata: Metadata; sequenceNumber: number }): boolean {
  return !(METADATA.copying in metadata) && sequenceNumber > Number(metadata[METADATA.copied] ?? 0);
}

export function without(metadata: Metadata, ...keys: string[]): Metadata {
  return Object.fromEntries(Object.entries(metadata).filter(([key]) => !keys.includes(key)));
}
