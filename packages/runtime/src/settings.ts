// Settings alone, for the command line and the policy packages, which need nothing else of the runtime.
export * from './settings/common.ts';
export * from './settings/leader.ts';
export * from './settings/parse.ts';
export * from './settings/types.ts';
export * from './settings/yaml-file.ts';
