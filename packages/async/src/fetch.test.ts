import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { fetchWithProxy } from './fetch.ts';

/** Plays both proxy and server. A proxy is asked for a whole URL, and a server for a path. */
async function listen({ onTunnel } = {}) {
  const heard = [];
  const server = createServer(async (request, response) => {
    const { method, url, headers } = request;
    heard.push([method, url, await text(request), headers['proxy-authorization']].filter(Boolean).join(' '));
    const location = new URL(url, 'http://localhost').searchParams.get('to');
    response.writeHead(location ? 302 : 200, { ...(location && { location }) }).end('hello');
  }).on('connect', ({ url }, socket) => (heard.push(`CONNECT ${url}`), onTunnel(socket)));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const { port } = server.address();
  // 0.0.0.0 leads to this machine, and is not exempt as loopback is.
  return { heard, proxy: `127.0.0.1:${port}`, host: `0.0.0.0:${port}` };
}

const get = async (url, env, more) =>
  (await fetchWithProxy(url, { env, signal: AbortSignal.timeout(20_000), ...more })).text();

test("plain HTTP is forwarded by HTTP_PROXY, with the proxy's login", async () => {
  const { heard, proxy, host } = await listen();
  const env = { http_proxy: `http://me:p%40ss@${proxy}` };
  expect(await get(`http://${host}/a`, env, { method: 'POST', body: 'news' })).toBe('hello');
  expect(heard).toEqual([`POST http://${host}/a news Basic ${btoa('me:p@ss')}`]);
});

test('a server in NO_PROXY, or with no proxy for its scheme, is reached directly', async () => {
  const { heard, proxy, host } = await listen();
  for (const env of [{ HTTP_PROXY: proxy, NO_PROXY: '0.0.0.0/8' }, { HTTPS_PROXY: proxy }, {}])
    await get(`http://${host}/a`, env);
  expect(heard).toEqual(['GET /a', 'GET /a', 'GET /a']);
});

test('the proxy is chosen again at each redirect', async () => {
  const { heard, proxy, host } = await listen();
  await get(`http://${proxy}/a?to=http://${host}/b`, { HTTP_PROXY: proxy });
  expect(heard).toEqual([`GET /a?to=http://${host}/b`, `GET http://${host}/b`]);
});

test.for([
  ['refuses the tunnel', (socket) => socket.end('HTTP/1.1 403 Forbidden\r\n\r\n'), /403/],
  ['hangs up', (socket) => socket.end(), /closed/],
])('a proxy that %s is asked once and named in the error, without its login', async ([, onTunnel, cause]) => {
  const { heard, proxy, host } = await listen({ onTunnel });
  const { message } = await get(`https://${host}/secret`, { HTTPS_PROXY: `me:secret@${proxy}` }).catch((e) => e);
  expect(message).toContain(`cannot reach https://${host} through the proxy ${proxy}: `);
  expect(message).toMatch(cause);
  expect(message).not.toContain('secret');
  expect(heard).toEqual([`CONNECT ${host}`]);
});

test('a proxy that is not an HTTP URL is refused', async () => {
  const { proxy, host } = await listen();
  await expect(get(`https://${host}/`, { HTTPS_PROXY: `socks5://${proxy}` })).rejects.toThrow('must be URLs such as');
});
