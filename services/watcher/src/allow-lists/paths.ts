/** Extra fields that are kept only for the objects for which `when` is true. */
export interface Occasional {
  fields: string[];
  when(raw: object): boolean;
}

export interface AllowList {
  /** Dotted paths. A path applies to each element of an array, and keeps everything below its last part. */
  fields: string[];
  /** Keys, or prefixes that end in `*`. */
  annotations: string[];
  occasional?: Occasional[] | undefined;
}

export function under(parent: string, ...children: string[]): string[] {
  return children.map((child) => `${parent}.${child}`);
}
