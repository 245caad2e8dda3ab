/** Further paths, for the few objects of which they say something. */
export interface Occasional {
  fields: string[];
  when(raw: object): boolean;
}

export interface AllowList {
  /** Dotted paths. A path passes through arrays, and keeps everything below its end. */
  fields: string[];
  /** Keys, or prefixes that end in `*`. */
  annotations: string[];
  occasional?: Occasional[] | undefined;
}

export function under(parent: string, ...children: string[]): string[] {
  return children.map((child) => `${parent}.${child}`);
}
