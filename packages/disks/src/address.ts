/** Where a disk is. */
export interface DiskAddress {
  /** The account's blob service, with no slash at the end. */
  endpoint: string;
  account: string;
  container: string;
  blob: string;
}

export type Endpoint = Pick<DiskAddress, 'endpoint' | 'account'>;

/** An invalid URI. The message never includes the query or the password, which may be secret. */
export class BadAddress extends Error {}

export const DISK_CONTAINER = 'vhds';
export const ACCOUNT_NAME = /^[a-z0-9]{3,24}$/;
const CONTAINER_NAME = /^(?=.{3,63}$)[a-z0-9]+(-[a-z0-9]+)*$/;

/** `<account>.blob.<cloud>`, also behind a DNS zone or a private link. Anything else has the account in its path. */
const ACCOUNT_HOST = /^([^.]+)\.(?:[^.]+\.)?blob\./;

function split(text: string, expected: string): Endpoint & { rest: string[]; refuse: (why: string) => BadAddress } {
  const url = URL.parse(text.trim());
  if (!url || !/^https?:$/.test(url.protocol)) throw new BadAddress(`expected a URI such as ${expected}`);
  const refuse = (why: string): BadAddress =>
    new BadAddress(`${url.origin}${url.pathname} ${why}; expected a URI such as ${expected}`);
  if (url.search || url.hash || url.username || url.password) throw refuse('has a query or credentials');
  const rest = url.pathname.split('/').slice(1);
  const inHost = ACCOUNT_HOST.exec(url.hostname)?.[1];
  const account = inHost ?? rest.shift() ?? '';
  if (!ACCOUNT_NAME.test(account)) throw refuse('names no storage account');
  return { endpoint: inHost ? url.origin : `${url.origin}/${account}`, account, rest, refuse };
}

/** Reads the address of an account's blob service. Throws BadAddress. */
export function parseEndpoint(text: string): Endpoint {
  const { endpoint, account, rest, refuse } = split(text, 'https://ACCOUNT.blob.core.windows.net');
  if (rest.some(Boolean)) throw refuse('goes on after the account');
  return { endpoint, account };
}

/** Reads a `volumeHandle`. Throws BadAddress. */
export function parseDiskUri(text: string): DiskAddress {
  const { endpoint, account, rest, refuse } = split(text, 'https://ACCOUNT.blob.core.windows.net/vhds/NAME.vhd');
  const [container = '', ...path] = rest;
  if (!CONTAINER_NAME.test(container) || !path.at(-1)) throw refuse('names no container and blob');
  try {
    return { endpoint, account, container, blob: path.map(decodeURIComponent).join('/') };
  } catch {
    throw refuse('has a bad % escape');
  }
}

export function diskUri({ endpoint, container, blob }: Omit<DiskAddress, 'account'>): string {
  return `${endpoint}/${container}/${blob.split('/').map(encodeURIComponent).join('/')}`;
}
