// A way to stop a sidecar, or the reason why there is none.

export type Stop = {
  /** The description that users see. Arguments, queries and headers may hold secrets, so it omits them. */
  method: string;
} & (
  | { command: string[] }
  | { request: { method: string; port: number; path: string; headers: Record<string, string> | undefined } }
);

export interface Impossible {
  impossible: string;
}
