export { Bus, BusUnreachable, type BusObserver, type BusOptions } from './bus.ts';
export { followEvents, publishEvent, readEvents, type Occurrence } from './events.ts';
export { scan, type StoredMessage } from './replay.ts';
export { askEveryReplica, serve } from './requests.ts';
export { backlogOf, shareWork, type Backlog, type Priority, type SharedWork } from './shared-work.ts';
export { Conflict, readCheckpoints, StateStore } from './state-store.ts';
export { ensureStreams, streamIdentity, type StreamSettings } from './streams.ts';
export { NotSynced, View, type Change, type ViewOptions } from './view.ts';
export { decode } from './decode.ts';
