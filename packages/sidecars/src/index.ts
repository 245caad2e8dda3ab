// Which sidecars keep a pod from finishing, and how each is stopped. Used by the sidecar-unmounter and `explain`.
export * from './actions.ts';
export * from './assess.ts';
export * from './escalation.ts';
export * from './live-pod.ts';
export * from './plan.ts';
export * from './pod-key.ts';
export * from './recognise.ts';
export * from './rules/built-in.ts';
export * from './rules/resolve.ts';
export * from './rules/schema.ts';
export * from './settings.ts';
export * from './stop-lease.ts';
export * from './stop.ts';
export * from './verdict.ts';
