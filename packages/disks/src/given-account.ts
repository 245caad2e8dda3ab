import { ACCOUNT_NAME, parseEndpoint, type Endpoint } from './address.ts';

/** A storage account that is configured in a Secret. Without a key, it is accessed with a token. */
export interface GivenAccount extends Endpoint {
  key: string | undefined;
}

function plain(name: string): string {
  return name
    .toLowerCase()
    .replace(/[^a-z]/g, '')
    .replace(/^azure(storage)?/, '');
}

function fieldsOf(entries: [string, string][]): Map<string, string> {
  // A file that was saved by hand ends in a line break, and a shell's quotes get pasted.
  const clean = (text: string): string => text.trim().replace(/^(["'])(.*)\1$/s, '$2');
  return new Map(
    entries.map(([name, value]): [string, string] => [plain(name), clean(value)]).filter(([, value]) => value),
  );
}

function partsOf(connectionString: string): [string, string][] {
  return connectionString
    .split(/[;\r\n]/)
    .map((part) => [part.split('=', 1).join(), part.slice(part.indexOf('=') + 1)]);
}

/**
 * Reads `connectionString`, or `accountName` with `accountKey` and `blobEndpoint`. No error repeats a value, since a key
 * may have been put in its place.
 */
export function readGivenAccount(data: Record<string, string>, endpointSuffix: string): GivenAccount {
  const own = fieldsOf(Object.entries(data));
  const connectionString = own.get('connectionstring');
  const fields = connectionString ? fieldsOf(partsOf(connectionString)) : own;
  const [name, key] = [fields.get('accountname')?.toLowerCase(), fields.get('accountkey')];
  if (fields.has('sharedaccesssignature')) throw new Error("a SAS cannot sign the nodes' own; give the account's key");
  if (!name)
    throw new Error(
      connectionString
        ? 'its connection string has no AccountName'
        : 'it needs the key connectionString, or accountName and accountKey',
    );
  if (!ACCOUNT_NAME.test(name)) throw new Error('its account name is not 3 to 24 letters and digits');
  if (key && !/^[A-Za-z0-9+/]+={0,2}$/.test(key)) throw new Error('its account key is not base64');
  const usual = `${fields.get('defaultendpointsprotocol') ?? 'https'}://${name}.blob.${fields.get('endpointsuffix') ?? endpointSuffix}`;
  const { endpoint, account } = parseEndpoint(fields.get('blobendpoint') ?? usual);
  if (account !== name) throw new Error(`its blob endpoint ${endpoint} is not that of its account`);
  return { endpoint, account, key };
}
