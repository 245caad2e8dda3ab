import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { serveConnection, type Export } from './connection.ts';
import { Link } from './link.ts';

/** Serves one disk on a Unix socket; the client may reconnect. Returns a function that stops serving at once. */
export async function listen(path: string, disk: Export, onError: (error: unknown) => void): Promise<() => void> {
  const links = new Set<Link>();
  const server = createServer({ pauseOnConnect: true }, (accepted) => {
    const link = new Link(accepted);
    links.add(link);
    void serveConnection(link, disk)
      .catch(onError)
      .finally(() => links.delete(link));
  });
  rmSync(path, { force: true });
  await once(server.listen(path), 'listening');
  return () => {
    server.close();
    for (const { socket } of links) socket.destroy();
  };
}
