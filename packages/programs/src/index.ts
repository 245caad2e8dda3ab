export type { ProgramName } from './catalog.ts';
export * from './programs.ts';
export * from './run.ts';
