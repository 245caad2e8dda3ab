// What counts as a write, and its name in a crash point. All that is not left out here counts, so a new write needs no test.
import { sleep } from '@podtender/async';

export function apiWrite({ kind, method, path }, service) {
  if (method === 'GET' && kind !== 'exec') return undefined;
  const [resource, name, part] = path.replace(/^\/(api|apis\/[^/]+)\/[^/]+\/(namespaces\/[^/]+\/)?/, '').split('/');
  // A leader's renewals come by the clock.
  if (resource === 'leases' && method === 'PUT' && new RegExp(`^podtender-${service}(-pods|\\.\\w+)?$`).test(name))
    return undefined;
  return kind === 'exec' ? 'exec' : `${method}-${resource}${part ? `/${part}` : ''}`;
}

/** Heartbeats come by the clock too, and the rest of what a client publishes are questions and answers. */
export function busWrite(subject = '') {
  const [, name] =
    /^podtender\.(state\.[a-z]+|event\.[^.]+\.[^.]+)/.exec(subject) ??
    /^\$JS\.(ACK|API\.STREAM\.(?:PURGE|MSG\.DELETE))/.exec(subject) ??
    [];
  return name && `nats-${name}`;
}

export const blobWrite = ({ method, kind }) => (method === 'PUT' || method === 'DELETE' ? `blob-${kind}` : undefined);

/** What can be done with a call that one of the HTTP proxies has in flight. */
export function exchangeOf({ response, socket, pass }) {
  const drop = () => void (response ?? socket).destroy();
  const passUnanswered = () =>
    new Promise((resolve) => {
      // An exec has no answer that proves it has run.
      if (socket) void sleep(300).then(drop).then(resolve);
      else response.on('close', resolve).writeHead = () => response.destroy();
      void Promise.resolve(pass()).catch(drop);
    });
  return { drop, passUnanswered, pass: () => void Promise.resolve(pass()).catch(drop) };
}
