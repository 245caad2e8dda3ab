/** In whole seconds, as Kubernetes writes times. */
export function timestamp(now: number): string {
  return new Date(now).toISOString().replace(/\.\d+/, '');
}

/** In milliseconds since 1970. */
export function createdAt({ metadata }: { metadata: { creationTimestamp?: string | null | undefined } }): number {
  return Date.parse(metadata.creationTimestamp ?? '') || 0;
}
