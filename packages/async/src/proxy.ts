// Picks the proxy for a server by Go's rules, as kubectl does. Node.js libraries lack CIDR ranges in NO_PROXY.
import { BlockList, isIP } from 'node:net';

const familyOf = (address: string): 'ipv4' | 'ipv6' => (isIP(address) === 6 ? 'ipv6' : 'ipv4');

function isWithin(host: string, range: string): boolean {
  const [address = '', bits = ''] = range.split('/');
  if (!isIP(host) || !isIP(address) || !/^\d+$/.test(bits) || Number(bits) > (isIP(address) === 6 ? 128 : 32))
    return false;
  const list = new BlockList();
  list.addSubnet(address, Number(bits), familyOf(address));
  return list.check(host, familyOf(host));
}

function exempts(entry: string, host: string, port: string): boolean {
  if (entry === '*') return true;
  if (entry.includes('/')) return isWithin(host, entry);
  const [, name = entry, onlyPort = port] = /^\[(.+)\]:(\d+)$/.exec(entry) ?? /^([^:]+):(\d+)$/.exec(entry) ?? [];
  if (onlyPort !== port) return false;
  if (isIP(name) || isIP(host)) return name === host;
  const domain = name.replace(/^\*\./, '.');
  return domain.startsWith('.') ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

export function hostOf(server: string): string {
  return new URL(server).hostname.replace(/^\[|\]$/g, '');
}

export function proxyFromEnvironment(server: string, env: NodeJS.ProcessEnv): string | undefined {
  const variable = (name: string): string => env[name] || env[name.toLowerCase()] || '';
  const secure = server.startsWith('https:');
  const proxy = variable(secure ? 'HTTPS_PROXY' : 'HTTP_PROXY');
  if (!proxy) return undefined;
  const entries = ['localhost', '127.0.0.0/8', '::1', ...variable('NO_PROXY').toLowerCase().split(',')];
  const port = new URL(server).port || (secure ? '443' : '80');
  if (entries.some((entry) => entry.trim() && exempts(entry.trim(), hostOf(server), port))) return undefined;
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}
