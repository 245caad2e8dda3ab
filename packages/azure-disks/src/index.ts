// Everything that loads an Azure SDK is in this package, so that the provisioner can import it lazily.
export * from './blob-account.ts';
export * from './clone.ts';
export * from './credentials.ts';
export * from './disk.ts';
export * from './grow.ts';
export * from './resource-manager.ts';
export * from './page-blob.ts';
export * from './sas.ts';
