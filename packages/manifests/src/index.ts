export { default as MIGRATOR_CRD } from '../../../deploy/chart/migrator-crd.yaml?raw';
export * from './catalog.ts';
export * from './examples.ts';
export * from './image.ts';
export * from './nats-users.ts';
export * from './roles.ts';
