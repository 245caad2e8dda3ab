import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/** Splits what a client sends into whole commands, each with its subject if it publishes. */
function* commandsIn(pending) {
  for (let end; (end = pending.bytes.indexOf('\r\n')) >= 0;) {
    const words = pending.bytes.toString('latin1', 0, end).split(' ');
    const publishes = /^H?PUB$/.test(words[0]);
    const length = end + 2 + (publishes ? Number(words.at(-1)) + 2 : 0);
    if (pending.bytes.length < length) return;
    const bytes = pending.bytes.subarray(0, length);
    pending.bytes = pending.bytes.subarray(length);
    yield { bytes, subject: publishes ? words[1] : undefined };
  }
}

/** Stands in front of NATS, and hands each of a client's commands in turn to `onCommand`, as an exchange. */
export async function startNatsProxy(port, onCommand) {
  const links = new Set();
  let isHolding = false;
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ port, host: '127.0.0.1', noDelay: true });
    const link = { client, upstream };
    const pending = { bytes: Buffer.alloc(0) };
    let turn = Promise.resolve();
    links.add(link);
    upstream
      .on('data', (chunk) => client.write(chunk))
      .on('error', () => {})
      .on('close', () => client.destroy());
    if (isHolding) upstream.pause();
    client.on('error', () => {}).on('close', () => void turn.then(() => (links.delete(link), upstream.end().resume())));
    client.on('data', (chunk) => {
      pending.bytes = Buffer.concat([pending.bytes, chunk]);
      for (const { bytes, subject } of commandsIn(pending)) {
        const pass = () => upstream.write(bytes);
        const exchange = { pass, drop: () => client.destroy(), passUnanswered: async () => (pass(), client.destroy()) };
        turn = turn.then(() => onCommand(subject, exchange));
      }
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    port: server.address().port,
    /** Keeps back, or lets through again, all that the server sends. */
    hold(holds) {
      isHolding = holds;
      for (const { upstream } of links) upstream[holds ? 'pause' : 'resume']();
    },
    close() {
      server.close();
      for (const { client } of links) client.destroy();
    },
  };
}
