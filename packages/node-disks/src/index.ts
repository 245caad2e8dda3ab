export * from './control.ts';
export * from './places.ts';
export * from './records.ts';
export * from './refusal.ts';
export * from './sockets.ts';
export * from './tools.ts';
export * from './server-client.ts';
