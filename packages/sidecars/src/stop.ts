// A way to stop a sidecar, or the reason why there is none.

export type Stop = {
  /** How users are told of it. Arguments, queries and headers may hold secrets, so they are never shown. */
  method: string;
} & (
  | { command: string[] }
  | { request: { method: string; port: number; path: string; headers: Record<string, string> | undefined } }
);

export interface Impossible {
  impossible: string;
}
