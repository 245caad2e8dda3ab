// `podtender/client`: everything exported here is public, and is only ever added to.
export { BadRequest, InvalidObject, NotFound, NotSynced, Refusal } from '@podtender/contracts';
export type {
  Application,
  ApplicationObject,
  ApplicationPod,
  ApplicationState,
  BusEvent,
  Checkpoint,
  KubeObject,
  Page,
  Paging,
  Pod,
  RecoveryReport,
  RuntimeClass,
  RuntimeClassSupport,
  State,
} from '@podtender/contracts';
export { connect } from './connect.ts';
export type * from './types.ts';
