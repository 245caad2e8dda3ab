export * from './backoff.ts';
export * from './errors.ts';
export * from './in-turn.ts';
export * from './loops.ts';
export * from './shell.ts';
export * from './time.ts';
export * from './wake.ts';
export { readSmallFile } from './small-file.ts';
