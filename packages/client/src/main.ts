// `podtender/client`: everything exported here is public, and is only ever added to.
export { NotSynced } from '@podtender/bus';
export type { BusEvent, Checkpoint, KubeObject, Pod, State } from '@podtender/contracts';
export { connect } from './connect.ts';
export type * from './types.ts';
