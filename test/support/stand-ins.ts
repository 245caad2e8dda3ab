// Containers that follow the documented stop protocols of real sidecars, whose images cannot be pulled in tests.
import { container } from './sidecar-pods.ts';

const SERVE = String.raw`#!/bin/sh
read method path version
while read header && [ ${'${#header}'} -gt 1 ]; do echo "$header" >>/tmp/headers; done
echo "$method $path" >/proc/1/fd/1
status="404 Not Found"
[ "$method $path" = "$QUIT" ] && status="$ANSWER"
case "$status" in 2*|'') touch /tmp/stop ;; esac
[ -z "$status" ] || printf 'HTTP/1.1 %s\r\nContent-Length: 0\r\nConnection: close\r\n\r\n' "$status"
`;

/** Logs each request, and exits 0 after `quit`, such as `POST /shutdown`. With an empty `answer` it just hangs up. */
export function httpSidecar(name, port, quit, { answer = '200 OK', atExit = 'true', env = [], ...more } = {}) {
  const script = `echo "$SERVE" >/tmp/serve; chmod +x /tmp/serve; until [ -e /tmp/stop ]; do nc -l -p ${port} -e /tmp/serve; done; ${atExit}`;
  const own = Object.entries({ SERVE, QUIT: quit, ANSWER: answer }).map(([name, value]) => ({ name, value }));
  return container(name, script, { env: [...own, ...env], ...more });
}

export const istioProxy = (more) => httpSidecar('istio-proxy', 15020, 'POST /quitquitquit', more);

/** Runs until it gets SIGTERM, and then exits 0. */
export function signalled(name, more) {
  return container(name, 'trap "echo got TERM; exit 0" TERM; sleep 600 & wait', more);
}

export const logOf = (testEnv, pod, name) =>
  testEnv.kube.send({ path: `${testEnv.pods}/${pod}/log?container=${name}` });
