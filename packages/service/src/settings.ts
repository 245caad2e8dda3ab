// What a service's config.ts needs, and no more: the command line reads those files too.
export * from './settings/common.ts';
export * from './settings/leader.ts';
export * from './settings/parse.ts';
export * from './settings/types.ts';
export * from './settings/yaml-file.ts';
