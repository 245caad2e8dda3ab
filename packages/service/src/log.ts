import pino, { type Logger } from 'pino';

export type { Logger };

/** JSON lines on standard output, written at once so that a crash loses none. */
export function createLog(service: string, level: string): Logger {
  const options = {
    level,
    base: { service },
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label: string) => ({ level: label }) },
  };
  return pino(options, pino.destination({ sync: true }));
}
