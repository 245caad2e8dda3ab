// Whatever kubectl can reach, podtender can. Each test gives both the same kubeconfig.
import { once } from 'node:events';
import { chmodSync, readFileSync } from 'node:fs';
import http from 'node:http';
import { connect, createServer } from 'node:net';
import tls from 'node:tls';
import { shellQuote } from '@podtender/async';
import { Programs } from '@podtender/programs';
import { apply, Authority, freePort } from '@podtender/sandbox';
import { execa } from 'execa';
import { expect } from 'vitest';
import { parse } from 'yaml';
import { answer } from '../support/api-proxy.ts';
import { cluster, test } from '../support/fixtures.ts';
import { kubectl, succeeds } from '../support/helm.ts';
import { cleanEnvironment, eventually, execute, PODTENDER } from '../support/test-env.ts';

const direct = { server: cluster.endpoint.server, 'certificate-authority-data': btoa(cluster.endpoint.ca) };
const admin = parse(readFileSync(cluster.kubeconfig, 'utf8')).users[0].user;
const EXEC = 'client.authentication.k8s.io/v1';

async function grantView(testEnv, subject) {
  await apply(testEnv.kube, {
    ...{ apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'RoleBinding' },
    metadata: { name: subject.name, namespace: testEnv.namespace },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'view' },
    subjects: [subject],
  });
}

/** Makes the pod `p`, and gives a token that may read it. */
async function prepare(testEnv) {
  await testEnv.createPod('p');
  await grantView(testEnv, { kind: 'ServiceAccount', name: 'default', namespace: testEnv.namespace });
  const path = `/api/v1/namespaces/${testEnv.namespace}/serviceaccounts/default/token`;
  const { token } = (await testEnv.api('POST', path, { spec: {} })).status;
  await eventually('the role', () =>
    succeeds(
      kubectl(
        'auth',
        'can-i',
        'get',
        'pods',
        '-n',
        testEnv.namespace,
        `--as=system:serviceaccount:${testEnv.namespace}:default`,
      ),
    ),
  );
  return token;
}

function commandsFor(testEnv, server, user) {
  const contexts = [{ name: 'c', context: { cluster: 'c', user: 'u', namespace: testEnv.namespace } }];
  const config = {
    clusters: [{ name: 'c', cluster: server }],
    users: [{ name: 'u', user }],
    contexts,
    'current-context': 'c',
  };
  const flags = ['--kubeconfig', testEnv.workDir.write('kube/config', config)];
  return [
    [new Programs().path('kubectl'), 'get', '--raw', `${testEnv.pods}/p`, ...flags],
    [process.execPath, PODTENDER, 'explain', 'p', '--own-namespace', testEnv.namespace, ...flags],
  ];
}

/** What kubectl does, and then what podtender does. */
async function both(testEnv, server, user, { env, before } = {}) {
  const results = [];
  for (const [program, ...args] of commandsFor(testEnv, server, user)) {
    before?.();
    results.push(await execute(program, args, { env: { HOME: testEnv.workDir.dir, ...env } }));
  }
  return results;
}

const codes = async (results) => (await results).map(({ code }) => code);

async function listening(testEnv, server) {
  const port = await freePort();
  await once(server.listen(port, '127.0.0.1'), 'listening');
  testEnv.afterwards(() => server.close());
  return port;
}

function join(socket, port) {
  const upstream = connect(port, '127.0.0.1').on('error', () => socket.destroy());
  socket
    .on('error', () => upstream.destroy())
    .pipe(upstream)
    .pipe(socket);
}

/** The API server under a certificate of an intermediate authority. To Go, 0.0.0.0 is not loopback, though it leads there. */
async function front(testEnv) {
  const intermediate = await Authority.create(await Authority.create());
  const { key, certificate } = await intermediate.issue('CN=front', ['127.0.0.1', '0.0.0.0']);
  const port = await listening(
    testEnv,
    tls.createServer({ key, cert: certificate }, (socket) => {
      const upstream = tls.connect({ host: '127.0.0.1', port: testEnv.proxy.port, rejectUnauthorized: false });
      socket
        .on('error', () => upstream.destroy())
        .pipe(upstream.on('error', () => socket.destroy()))
        .pipe(socket);
    }),
  );
  return { server: `https://0.0.0.0:${port}`, 'certificate-authority-data': btoa(intermediate.certificate) };
}

function plugin(testEnv, script) {
  const credential = `printf '{"apiVersion":"${EXEC}","kind":"ExecCredential","status":{"token":"%s"}}' "$token"`;
  chmodSync(testEnv.workDir.write('kube/bin/sign-in', `#!/bin/sh\n${script}\n${credential}\n`), 0o755);
  return { apiVersion: EXEC, command: './bin/sign-in', interactiveMode: 'IfAvailable' };
}

test('an exec plugin beside the kubeconfig runs once, gets KUBERNETES_EXEC_INFO, and is heard', async ({ testEnv }) => {
  const env = [{ name: 'token', value: await prepare(testEnv) }];
  const exec = {
    ...plugin(testEnv, 'echo "signing in $1: $KUBERNETES_EXEC_INFO" >&2'),
    args: ['ada'],
    env,
    provideClusterInfo: true,
  };
  const extensions = [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'prod' } }];
  const results = await both(testEnv, { ...direct, extensions }, { exec });
  const [theirs, ours] = results.map(({ stderr }) =>
    [...stderr.matchAll(/signing in ada: (.*)/g)].map(([, info]) => JSON.parse(info)),
  );
  expect([await codes(results), theirs.length, ours]).toEqual([[0, 0], 1, theirs]);
});

test('a plugin may ask on the terminal, and one that must is refused without it', async ({ testEnv }) => {
  const token = await prepare(testEnv);
  const exec = { ...plugin(testEnv, 'printf "Token: " >&2; read token'), interactiveMode: 'Always' };
  for (const command of commandsFor(testEnv, direct, { exec })) {
    const env = { ...cleanEnvironment(), HOME: testEnv.workDir.dir };
    const terminal = execa('script', ['-qec', command.map(shellQuote).join(' '), '/dev/null'], {
      env,
      extendEnv: false,
    });
    terminal.stdout.on('data', (text) => String(text).includes('Token:') && terminal.stdin.write(`${token}\n`));
    expect((await terminal).stdout).toContain(testEnv.namespace);
  }
  const results = await both(testEnv, direct, { exec });
  expect([await codes(results), results[1].stderr]).toEqual([[1, 1], expect.stringContaining('needs a terminal')]);
});

test('a plugin that is missing shows its installHint, and one that prints nonsense is not quoted', async ({
  testEnv,
}) => {
  const absent = {
    apiVersion: EXEC,
    command: 'absent-sign-in',
    interactiveMode: 'Never',
    installHint: 'Get it from the wiki',
  };
  for (const { code, stderr } of await both(testEnv, direct, { exec: absent }))
    expect([code, stderr]).toEqual([1, expect.stringContaining('Get it from the wiki')]);
  const [, ours] = await both(testEnv, direct, { exec: plugin(testEnv, 'echo hunter2; exit') });
  expect([ours.code, ours.stderr]).toEqual([1, expect.stringMatching(/^(?![^]*hunter2).*printed no ExecCredential/)]);
});

test('HTTPS_PROXY is used unless NO_PROXY has the address, and a SOCKS proxy reaches an IP address', async ({
  testEnv,
}) => {
  const [user, server] = [{ token: await prepare(testEnv) }, await front(testEnv)];
  const tunnels = [];
  const before = () => tunnels.push(0);
  const tunnel = (socket, reply) => {
    tunnels[tunnels.length - 1] = 1;
    socket.write(reply);
    join(socket, Number(new URL(server.server).port));
  };
  const web = http.createServer().on('connect', (_, socket) => tunnel(socket, 'HTTP/1.1 200 OK\r\n\r\n'));
  const socks = createServer((socket) =>
    socket.once('data', () => {
      socket.write(Buffer.of(5, 0));
      socket.once('data', () => tunnel(socket, Buffer.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0)));
    }),
  );
  const env = { HTTPS_PROXY: `127.0.0.1:${await listening(testEnv, web)}`, NO_PROXY: 'example.com' };
  const results = [
    ...(await both(testEnv, server, user, { env, before })),
    ...(await both(testEnv, server, user, { env: { ...env, NO_PROXY: 'example.com,0.0.0.0/8' }, before })),
    ...(await both(testEnv, { ...server, 'proxy-url': `socks5://127.0.0.1:${await listening(testEnv, socks)}` }, user, {
      before,
    })),
  ];
  expect([await codes(results), tunnels]).toEqual([
    [0, 0, 0, 0, 0, 0],
    [1, 1, 0, 0, 1, 1],
  ]);
});

test('an intermediate certificate serves as the authority, and another does not', async ({ testEnv }) => {
  const [user, server] = [{ token: await prepare(testEnv) }, await front(testEnv)];
  expect(await codes(both(testEnv, server, user))).toEqual([0, 0]);
  expect(await codes(both(testEnv, { ...direct, server: server.server }, user))).toEqual([1, 1]);
});

test('an http:// server, as kubectl proxy gives, works, and gets no credentials in the clear', async ({ testEnv }) => {
  const [token, port] = [await prepare(testEnv), await freePort()];
  const command = [new Programs().path('kubectl'), 'proxy', `--port=${port}`, `--kubeconfig=${cluster.kubeconfig}`];
  const proxy = testEnv.workDir.processes.start('kubectl-proxy', command);
  await proxy.until('it to listen', () => proxy.log().includes('Starting to serve'));
  expect(await codes(both(testEnv, { server: `http://127.0.0.1:${port}` }, {}))).toEqual([0, 0]);

  const sent = new Set();
  const plain = http.createServer(
    ({ headers }, response) => (sent.add(headers.authorization), response.writeHead(401).end()),
  );
  await once(plain.listen(0, '127.0.0.1'), 'listening');
  testEnv.afterwards(() => plain.close());
  for (const skips of [false, true]) {
    const server = { server: `http://127.0.0.1:${plain.address().port}`, 'insecure-skip-tls-verify': skips };
    expect(await codes(both(testEnv, server, { token }))).toEqual([1, 1]);
  }
  expect([...sent]).toEqual([undefined]);
});

test('as-groups gives the permissions of those groups', async ({ testEnv }) => {
  await grantView(testEnv, { kind: 'Group', name: 'oncall' });
  await prepare(testEnv);
  const user = { ...admin, as: 'ada', 'as-uid': '7', 'as-user-extra': { 'example.com/reason': ['test'] } };
  expect(await codes(both(testEnv, direct, { ...user, 'as-groups': ['staff', 'oncall'] }))).toEqual([0, 0]);
  expect(await codes(both(testEnv, direct, { ...user, 'as-groups': ['staff'] }))).toEqual([1, 1]);
});

test('429 with Retry-After is tried again after that long', async ({ testEnv }) => {
  const [user, server] = [{ token: await prepare(testEnv) }, await front(testEnv)];
  const isPod = ({ path }) => path.endsWith('/pods/p');
  const before = () => testEnv.proxy.fault(isPod, answer(429, undefined, { 'retry-after': '1' }));
  testEnv.proxy.calls.length = 0;
  expect(await codes(both(testEnv, server, user, { before }))).toEqual([0, 0]);
  const [, , refused, retried] = testEnv.proxy.calls.filter(isPod);
  expect([retried.code, retried.at - refused.at >= 990]).toEqual([200, true]);
});

test('a kubeconfig that never ends is refused at once', async () => {
  expect(await execute(process.execPath, [PODTENDER, 'explain', '--kubeconfig', '/dev/zero'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('cannot use the kubeconfig /dev/zero: it is larger than 16 MiB'),
  });
});
