import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { buffer } from 'node:stream/consumers';
import { freePort } from '@podtender/sandbox';

/** A fault that answers in Azure's place. */
export function refuse(status, code, headers = {}) {
  const body = `<?xml version="1.0" encoding="utf-8"?><Error><Code>${code}</Code><Message>Injected.</Message></Error>`;
  return ({ response }) =>
    response.writeHead(status, { 'x-ms-error-code': code, 'content-type': 'application/xml', ...headers }).end(body);
}

function kindOf(method, { comp, restype }, headers) {
  if (comp === 'list') return 'list';
  if (restype === 'account') return 'account';
  if (method === 'GET' || method === 'HEAD') return 'read';
  if (method === 'DELETE') return 'delete';
  if (comp === 'page') return headers['x-ms-page-write'] === 'clear' ? 'clear' : 'page';
  if (comp === 'properties') return headers['x-ms-blob-content-length'] ? 'resize' : 'sequence';
  return comp ?? restype ?? 'create';
}

/** Stands in front of a real blob service, notes every call, and injects faults. */
export class BlobProxy {
  calls = [];
  /** Ends each page of a blob list after so many, whatever the caller asked for. */
  pageSize;
  #faults = [];

  /** `route` gives the real URL for a request, and may change its headers. */
  static async start(route) {
    const proxy = new BlobProxy();
    proxy.route = route;
    proxy.port = await freePort();
    proxy.server = http.createServer((request, response) =>
      proxy.#dispatch(request, response).catch(() => response.destroy()),
    );
    await once(proxy.server.listen(proxy.port, '127.0.0.1'), 'listening');
    return proxy;
  }

  close() {
    this.server.close().closeAllConnections();
  }

  /** Hands the next calls of a kind to `handle`, which may `pass()` them on at any time. Returns what lifts the fault. */
  fault(match, handle, times = 1) {
    const fault = { match, handle, times };
    this.#faults.unshift(fault);
    return () => (fault.times = 0);
  }

  of(kind) {
    return this.calls.filter((call) => call.kind === kind);
  }

  async #dispatch(request, response) {
    const url = new URL(request.url, 'http://proxy');
    const { method, headers } = request;
    const kind = kindOf(method, Object.fromEntries(url.searchParams), headers);
    const call = {
      kind,
      method,
      headers,
      query: url.searchParams,
      path: url.pathname,
      account: url.pathname.split('/')[1],
      at: Date.now(),
    };
    const body = await buffer(request);
    this.calls.push(call);
    /** `more` adds to the answer's headers. */
    const pass = async (more) => {
      const target = this.route(url, headers);
      const outgoing = (target.protocol === 'https:' ? https : http).request(target, {
        method,
        headers: { ...headers, host: target.host },
      });
      const [answered] = await once(outgoing.end(body), 'response');
      const content = await buffer(answered);
      call.status = answered.statusCode;
      const paged = kind === 'list' && this.pageSize;
      if (paged) delete answered.headers['content-length'];
      if (!response.headersSent)
        response
          .writeHead(call.status, { ...answered.headers, ...more })
          .end(paged ? this.#page(content.toString()) : content);
      return call.status;
    };
    const fault = this.#faults.find(
      ({ match, times }) => times > 0 && (typeof match === 'string' ? match === kind : match(call)),
    );
    if (fault) fault.times--;
    await (fault ? fault.handle({ response, call, pass }) : pass());
  }

  /** Azurite's marker is the name of the last blob. */
  #page(xml) {
    const blobs = xml.match(/<Blob>.*?<\/Blob>/gs) ?? [];
    if (blobs.length <= this.pageSize) return xml;
    const marker = /<Name>(.*?)<\/Name>/.exec(blobs[this.pageSize - 1])[1];
    const rest = `<Blobs>${blobs.slice(0, this.pageSize).join('')}</Blobs><NextMarker>${marker}</NextMarker></EnumerationResults>`;
    return xml.replace(/<Blobs>.*/s, rest);
  }
}
