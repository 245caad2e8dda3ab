import pino, { type Logger } from 'pino';

export type { Logger };

/** JSON lines, on standard output unless a file is named. They are written at once, so that a crash loses none. */
export function createLog(file?: string): Logger {
  const options = {
    base: null,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label: string) => ({ level: label }) },
  };
  return pino(options, pino.destination({ dest: file ?? 1, sync: true }));
}
