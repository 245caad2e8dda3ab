import { expect, test } from 'vitest';
import { proxyFromEnvironment } from './proxy.ts';

test.for([
  ['https://api.example.com', '', true],
  ['https://api.example.com', 'other.com, Example.com', false],
  ['https://example.com', '.example.com', true],
  ['https://api.example.com', '*.example.com', false],
  ['https://badexample.com', 'example.com', true],
  ['https://api.example.com:6443', 'example.com:443', true],
  ['https://api.example.com', 'example.com:443', false],
  ['https://10.1.2.3:6443', '10.0.0.0/8', false],
  ['https://11.1.2.3', '10.0.0.0/8,nonsense/99,10.0.0.0/99', true],
  ['https://[fd00::1]:6443', 'fd00::/8', false],
  ['https://api.example.com', '*', false],
  ['https://localhost:6443', '', false],
  ['https://127.0.0.2:6443', '', false],
  ['http://api.example.com', '', false],
])('%s with NO_PROXY=%s goes through HTTPS_PROXY: %s', ([server, no_proxy, proxied]) => {
  expect(proxyFromEnvironment(server, { HTTPS_PROXY: 'proxy:3128', no_proxy })).toBe(
    proxied ? 'http://proxy:3128' : undefined,
  );
});
