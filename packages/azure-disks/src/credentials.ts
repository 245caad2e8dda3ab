import {
  ClientSecretCredential,
  ManagedIdentityCredential,
  WorkloadIdentityCredential,
  type TokenCredential,
} from '@azure/identity';

export type { TokenCredential };

/** The one sign-in method to use. There is no fallback chain that tries whatever credentials the machine has. */
export type CredentialChoice =
  | { kind: 'workload-identity'; tenantId: string; clientId: string; tokenFile: string }
  | { kind: 'client-secret'; tenantId: string; clientId: string; secret: string }
  | { kind: 'managed-identity'; clientId: string | undefined };

/** `ca` is PEM, and replaces the default certificate authorities. */
export function credentialFor(
  choice: CredentialChoice,
  authorityHost: string,
  ca: string | undefined,
): TokenCredential {
  // Discovery would ask the public cloud about the authority, which a sovereign or private one may not reach.
  const options = { authorityHost, disableInstanceDiscovery: true, ...(ca && { tlsOptions: { ca } }) };
  switch (choice.kind) {
    case 'workload-identity': {
      const { tenantId, clientId, tokenFile } = choice;
      return new WorkloadIdentityCredential({ ...options, tenantId, clientId, tokenFilePath: tokenFile });
    }
    case 'client-secret':
      return new ClientSecretCredential(choice.tenantId, choice.clientId, choice.secret, options);
    case 'managed-identity':
      return new ManagedIdentityCredential(choice.clientId ? { clientId: choice.clientId } : {});
  }
}
