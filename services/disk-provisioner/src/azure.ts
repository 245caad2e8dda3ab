import { readFileSync } from 'node:fs';
import type * as Sdk from '@podtender/azure-disks';
import { CLOUDS } from '@podtender/disks';
import type { Settings } from './config.ts';

export interface Azure {
  sdk: typeof Sdk;
  credential: Sdk.TokenCredential | undefined;
  resourceManager: Sdk.ResourceManager | undefined;
}

/** Called only once a disk needs Azure, because the SDKs take time and memory to load. */
export async function openAzure(settings: Settings, onAnswer: Sdk.ResourceManagerOptions['onAnswer']): Promise<Azure> {
  const sdk = await import('@podtender/azure-disks');
  const cloud = CLOUDS[settings.azureCloud];
  const ca = settings.azureCaFile && readFileSync(settings.azureCaFile, 'utf8');
  const credential =
    settings.credential &&
    sdk.credentialFor(settings.credential, settings.azureAuthorityHost ?? cloud.authorityHost, ca);
  const url = settings.azureResourceManagerUrl ?? cloud.resourceManager;
  const resourceManager =
    credential &&
    settings.group &&
    new sdk.ResourceManager({ ...settings.group, url, credential, ca, timeoutMs: settings.azureTimeout, onAnswer });
  return { sdk, credential, resourceManager };
}
