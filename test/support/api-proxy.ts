import { once } from 'node:events';
import https from 'node:https';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import tls from 'node:tls';
import { Authority } from '@podtender/sandbox';

/** As the API server's. With Node's 5 s, a request often meets a connection that is being closed. */
const IDLE_MS = 90_000;
let identity;

export function status(code, message, more = {}) {
  return { kind: 'Status', apiVersion: 'v1', status: 'Failure', code, message, ...more };
}

/** A fault that answers in the API server's place. */
export function answer(code, body = status(code, 'injected fault'), headers = {}) {
  return ({ response }) => response.writeHead(code, headers).end(JSON.stringify(body));
}

function classify(request) {
  const url = new URL(request.url, 'http://proxy');
  const query = Object.fromEntries(url.searchParams);
  let kind = 'other';
  if (url.pathname.endsWith('/exec')) kind = 'exec';
  else if (url.pathname.includes('/leases')) kind = 'lease';
  else if (query.watch) kind = 'watch';
  else if (query.limit) kind = query.limit === '1' ? 'probe' : 'list';
  const command = url.searchParams.getAll('command');
  return { kind, method: request.method, path: url.pathname, query, command, at: Date.now() };
}

/** Stands in front of the real API server, notes every call, and injects faults. */
export class ApiProxy {
  calls = [];
  openWatches = new Set();
  mostWatchesAtOnce = 0;
  /** Added to every resourceVersion of a list or watch, and taken off again on the way in. */
  versionShift = 0n;
  /** Rewrites each line of a watch, into the chunks to send. */
  chunksOf = (line) => [`${line}\n`];
  #faults = [];
  #sockets = new Set();

  constructor(upstream) {
    this.upstream = upstream;
    // Credentials are sent only over TLS.
    this.server = https
      .createServer({ keepAliveTimeout: IDLE_MS }, (request, response) => this.#dispatch({ request, response }))
      .on('upgrade', (request, socket) => this.#dispatch({ request, socket }))
      .on('connection', (socket) => {
        this.#sockets.add(socket.on('error', () => {}).on('close', () => this.#sockets.delete(socket)));
      });
  }

  async listen(port) {
    const { key, certificate } = await (identity ??= Authority.create().then((ca) =>
      ca.issue('CN=proxy', ['127.0.0.1']),
    ));
    this.server.setSecureContext({ key, cert: certificate });
    await once(this.server.listen(port, '127.0.0.1'), 'listening');
    this.port = this.server.address().port;
    return this;
  }

  /** Ends a request's connection with a TCP reset. */
  reset(request) {
    [...this.#sockets].find(({ remotePort }) => remotePort === request.socket.remotePort).resetAndDestroy();
  }

  close() {
    this.server.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  /** Hands the next matching calls to `handle`, which may `pass()` them on. Returns a function that lifts the fault. */
  fault(match, handle, times = 1) {
    const fault = { matches: typeof match === 'string' ? ({ kind }) => kind === match : match, handle, times };
    this.#faults.push(fault);
    return () => (fault.times = 0);
  }

  of(kind) {
    return this.calls.filter((call) => call.kind === kind);
  }

  /** Ends the open watches cleanly, after sending them these events. */
  endWatches(...events) {
    for (const response of this.openWatches) response.end(events.map((event) => `${JSON.stringify(event)}\n`).join(''));
  }

  #dispatch(exchange) {
    const call = classify(exchange.request);
    this.calls.push(call);
    if (call.kind === 'watch') {
      this.openWatches.add(exchange.response.on('close', () => this.openWatches.delete(exchange.response)));
      this.mostWatchesAtOnce = Math.max(this.mostWatchesAtOnce, this.openWatches.size);
    }
    const pass = () => (exchange.socket ? this.#tunnel(exchange) : this.#forward(call, exchange));
    const fault = this.#faults.find(({ matches, times }) => times > 0 && matches(call));
    if (fault) fault.times--;
    return fault ? fault.handle({ ...exchange, call, pass }) : pass();
  }

  #shift(body) {
    return body.replace(
      /"resourceVersion":"(\d+)"/g,
      (_, version) => `"resourceVersion":"${BigInt(version) + this.versionShift}"`,
    );
  }

  #forward(call, { request, response }) {
    const url = new URL(request.url, this.upstream.server);
    const from = call.query.resourceVersion;
    if (from) url.searchParams.set('resourceVersion', String(BigInt(from) - this.versionShift));
    const options = { method: request.method, headers: request.headers, ca: this.upstream.ca };
    const outgoing = https.request(url, options, async (answered) => {
      call.code = answered.statusCode;
      response.writeHead(answered.statusCode, { 'content-type': 'application/json' }).flushHeaders();
      try {
        if (call.kind === 'watch') await this.#relayLines(answered, response);
        else if (call.kind === 'list' || call.kind === 'probe')
          response.write((call.body = this.#shift(await text(answered))));
        else response.write(await text(answered));
        response.end();
      } catch {
        response.destroy();
      }
    });
    request.pipe(outgoing.on('error', () => response.destroy()));
    response.on('close', () => outgoing.destroy());
  }

  async #relayLines(answered, response) {
    // The reader outlives a loop that returns early, and passes on the error of the connection that is then cut.
    for await (const line of createInterface(answered).on('error', () => undefined)) {
      for (const chunk of this.chunksOf(this.#shift(line))) {
        if (response.writableEnded) return;
        await new Promise((resolve) => response.write(chunk, () => setImmediate(resolve)));
      }
    }
  }

  #tunnel({ request, socket }) {
    const { hostname, port } = new URL(this.upstream.server);
    const upstream = tls.connect({ host: hostname, port: Number(port), ca: this.upstream.ca });
    const headers = Object.entries(request.headers).map(([name, value]) => `${name}: ${value}\r\n`);
    upstream.write(`GET ${request.url} HTTP/1.1\r\n${headers.join('')}\r\n`);
    socket.pipe(upstream.on('error', () => socket.destroy())).pipe(socket);
    socket.on('close', () => upstream.destroy());
  }
}
