import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { buffer } from 'node:stream/consumers';

function kindOf(method, url, headers) {
  const comp = new URL(url, 'http://blob').searchParams.get('comp');
  if (comp === 'page') return headers['x-ms-page-write'] === 'clear' ? 'clear' : 'write';
  if (comp === 'lease') return headers['x-ms-lease-action'];
  if (headers['x-ms-blob-content-length']) return 'resize';
  const others = { tier: 'tier', properties: 'raise', metadata: 'metadata', pagelist: 'ranges' };
  return others[comp] ?? (method === 'HEAD' ? 'properties' : 'read');
}

/**
 * Stands in front of Azurite. `fault` sees each call, and may return a promise of having dealt with it, by way of
 * `pass`, `deliver` (to Azurite, telling the caller nothing), `drop` and `refuse`.
 */
export class BlobProxy {
  calls = [];
  fault = () => undefined;
  #server = createServer((incoming, response) => this.#handle(incoming, response).catch(() => response.destroy()));

  constructor(targetPort) {
    this.targetPort = targetPort;
  }

  async listen() {
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    this.port = this.#server.address().port;
    return this;
  }

  close() {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  of(kind) {
    return this.calls.filter((call) => call.kind === kind);
  }

  async #handle(incoming, response) {
    const { method, url, headers } = incoming;
    const body = await buffer(incoming);
    const [start, last] = (headers['x-ms-range']?.match(/\d+/g) ?? []).map(Number);
    const seen = { kind: kindOf(method, url, headers), method, url, headers, start, length: last - start + 1 };
    this.calls.push(seen);
    const deliver = async () => {
      const sent = request({ host: '127.0.0.1', port: this.targetPort, method, path: url, headers, agent: false });
      const [answer] = await once(sent.end(body), 'response');
      return { status: answer.statusCode, headers: answer.headers, body: await buffer(answer) };
    };
    const reply = (answer) => response.writeHead(answer.status, answer.headers).end(answer.body);
    const call = {
      ...seen,
      response,
      deliver,
      reply,
      pass: async () => reply(await deliver()),
      drop: async () => response.destroy(),
      refuse: async (status, code, more) => reply({ status, headers: { 'x-ms-error-code': code, ...more } }),
    };
    await (this.fault(call) ?? call.pass());
  }
}
