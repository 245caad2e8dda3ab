export { CheckpointWriter } from './checkpoint-writer.ts';
export { again, done, stalled, waiting, type Controller, type Outcome, type Source } from './controller.ts';
export type { EventRecorder, ServiceEvent } from './event-recorder.ts';
export type { Logger } from './log.ts';
export { defineService, type Manager, type Term } from './manager.ts';
export type { Metrics } from './metrics.ts';
export { paged } from './paging.ts';
export { sharedChanges, watch } from './sources.ts';
export type { View } from '@podtender/bus';
