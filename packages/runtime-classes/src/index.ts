// What is wrong with a pod's RuntimeClass. The runtimeclass-cache warns of it, and `explain` shows it.
export * from './facts.ts';
export * from './judge.ts';
