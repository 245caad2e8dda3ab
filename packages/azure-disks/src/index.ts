// All that loads an Azure SDK, for the provisioner to import once it has a use for it.
export * from './blob-account.ts';
export * from './clone.ts';
export * from './credentials.ts';
export * from './disk.ts';
export * from './grow.ts';
export * from './resource-manager.ts';
export * from './page-blob.ts';
export * from './sas.ts';
