import { once } from 'node:events';
import { chmodSync, cpSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer, request as forward } from 'node:http';
import { join } from 'node:path';
import { VERSION } from '@podtender/contracts';
import { freePort } from '@podtender/sandbox';
import { expect } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { test } from '../../support/fixtures.ts';
import { succeeds } from '../../support/helm.ts';
import { startRegistry, withNothing } from '../../support/registry.ts';
import { execute, podtender, PODTENDER } from '../../support/test-env.ts';

test('image push signs in as Docker does, and gives one index for both platforms, the same from any copy', async ({
  testEnv,
}) => {
  const { host, env, crane, push } = await startRegistry(testEnv.workDir, { withLogin: true });
  const base = await push('node:24', withNothing);
  const first = await podtender(['image', 'push', `${host}/team/podtender`, '--base', base], env);
  expect(first).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/linux\/amd64: blob \d uploaded[^]*linux\/arm64: pushing/),
  });
  const name = `${host}/team/podtender:${VERSION}`;
  expect(first.stdout).toBe(`${host}/team/podtender@${await crane('digest', name)}\n`);
  for (const architecture of ['amd64', 'arm64']) {
    const { config, ...image } = JSON.parse(await crane('config', name, `--platform=linux/${architecture}`));
    expect([image.architecture, config.Entrypoint, config.User, config.Cmd]).toEqual([
      architecture,
      ['node', '/app/podtender.mjs'],
      '65532:65532',
      undefined,
    ]);
  }

  // Another copy has other times and modes, and this user has a credential helper.
  const copy = testEnv.workDir.data('copy');
  cpSync('dist', copy, { recursive: true });
  chmodSync(join(copy, 'waiter.mjs'), 0o600);
  const helper = testEnv.workDir.write(
    'bin/docker-credential-test',
    '#!/bin/sh\necho \'{"Username":"ada","Secret":"secret"}\'\n',
  );
  chmodSync(helper, 0o755);
  writeFileSync(join(env.DOCKER_CONFIG, 'config.json'), JSON.stringify({ credHelpers: { [host]: 'test' } }));
  const args = [
    join(copy, 'podtender.mjs'),
    'image',
    'push',
    `http://${host}/team/podtender:again`,
    `--base=${base}`,
    '--platform=arm64',
    '--platform=linux/amd64',
  ];
  expect(
    await succeeds(
      execute(process.execPath, args, { env: { ...env, PATH: `${join(helper, '..')}:${process.env.PATH}` } }),
    ),
  ).toBe(first.stdout);
});

test('a refused login, a registry that is down, and a base that is absent or lacks a platform each get one error, and no tag', async ({
  testEnv,
}) => {
  const [open, closed] = [
    await startRegistry(testEnv.workDir),
    await startRegistry(testEnv.workDir, { withLogin: true }),
  ];
  const base = await open.push('node:24', withNothing, { platforms: ['linux/amd64'] });
  const down = `127.0.0.1:${await freePort()}`;
  const push = (name, ...flags) =>
    podtender(['image', 'push', name, `--base=${base}`, ...flags], { DOCKER_CONFIG: testEnv.workDir.data('nobody') });
  const results = await Promise.all([
    push(`${closed.host}/podtender`, '--platform=amd64'),
    push(`${down}/podtender`, '--platform=amd64'),
    push(`${open.host}/podtender`),
    push(`${open.host}/podtender`, `--base=${open.host}/node:absent`),
    push(`${open.host}/Team/podtender`),
  ]);
  expect(results.map(({ code, stdout, stderr }) => [code, stdout, stderr.match(/^podtender: .*/gm)])).toEqual([
    [
      1,
      '',
      [
        expect.stringContaining(
          `refuses your login for ${closed.host}/podtender; sign in with \`docker login ${closed.host}\``,
        ),
      ],
    ],
    [1, '', [expect.stringContaining(`cannot reach the registry ${down}`)]],
    [
      1,
      '',
      [expect.stringContaining('has no image for linux/arm64; it has linux/amd64. Choose among those with --platform')],
    ],
    [1, '', [expect.stringMatching(/there is no image.*The registry said: .*MANIFEST_UNKNOWN/)]],
    [2, '', [expect.stringContaining('is not an image name')]],
  ]);
  expect([await open.crane('catalog', open.host), await closed.crane('catalog', closed.host)]).toEqual(['node', '']);
});

test('install --export needs no cluster, names the image by digest, holds no password, and is the same each time', async ({
  testEnv,
}) => {
  const { host, env, push } = await startRegistry(testEnv.workDir);
  const flags = [
    'install',
    '--export',
    `--registry=${host}/team/`,
    `--base=${await push('node:24', withNothing)}`,
    '-n',
    'ops',
  ];
  const values = testEnv.workDir.write('values.yaml', '\ufeffmode: compact\r\n');
  const print = (...more) => podtender([...flags, '-f', values, ...more], { ...env, KUBECONFIG: '/absent' });
  const [first, second] = [await succeeds(print()), await succeeds(print())];
  const objects = parseAllDocuments(first).map((document) => document.toJS());
  const [{ image }] = objects.find(({ kind }) => kind === 'Deployment').spec.template.spec.containers;
  expect([second, objects[0].kind, objects.filter(({ kind, data }) => kind === 'Secret' && data)]).toEqual([
    first,
    'Namespace',
    [],
  ]);
  expect([image, first.split('\n')[1]]).toEqual([
    expect.stringMatching(new RegExp(`^${host}/team/podtender@sha256:`)),
    '#   podtender nats secret | kubectl create -n ops -f -',
  ]);

  const { code, stderr } = await print('--set=diskAttacher.enabled=true,diskServer.enabled=true');
  const [, dockerfile] = /--platform linux\/amd64,linux\/arm64 -f (\S+) -t \S+\/team\/podtender-node:/.exec(stderr);
  expect([code, readFileSync(dockerfile, 'utf8')]).toEqual([1, expect.stringContaining('e2fsprogs')]);
});

test('a registry that wants the repository created first is quoted, with that remedy', async ({
  testEnv,
  onTestFinished,
}) => {
  const { port, env, push } = await startRegistry(testEnv.workDir);
  const base = await push('node:24', withNothing, { platforms: ['linux/amd64'] });
  const message = "The repository with name 'team/podtender' does not exist in the registry with id '123456789012'";
  const likeEcr = createServer((request, response) => {
    const { url: path, method, headers } = request;
    if (path.startsWith('/v2/team/'))
      return response.writeHead(404).end(JSON.stringify({ errors: [{ code: 'NAME_UNKNOWN', message }] }));
    const relay = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    request.pipe(forward({ host: '127.0.0.1', port, path, method, headers }, relay));
  });
  await once(likeEcr.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => likeEcr.close().closeAllConnections());
  const name = `127.0.0.1:${likeEcr.address().port}/team/podtender`;
  const { code, stderr } = await podtender(['image', 'push', name, `--base=${base}`, '--platform=amd64'], env);
  expect([code, stderr]).toEqual([1, expect.stringContaining(`/blobs/uploads/: NAME_UNKNOWN: ${message}`)]);
  expect(stderr).toContain(`cannot push to ${name}; check its name, and create the repository`);
});

test('on Windows, the commands that need Helm or crane say at once to use WSL, and the others run', async ({
  testEnv,
}) => {
  const windows = "--import=data:text/javascript,Object.defineProperty(process,'platform',{value:'win32'})";
  const run = (env, ...args) => execute(process.execPath, [windows, PODTENDER, ...args], { env });
  const absent = { KUBECONFIG: '/absent' };
  const [check, ...refused] = await Promise.all([
    run(testEnv.userEnvironment, 'check', '-n', testEnv.namespace),
    run(absent, 'install'),
    run(absent, 'check', '--pre'),
    run(absent, 'image', 'push', '127.0.0.1:1/podtender', '--base=127.0.0.1:1/node'),
  ]);
  expect(refused).toEqual(Array(3).fill({ code: 1, stdout: '', stderr: expect.stringContaining('run it in WSL') }));
  expect(check.stdout).toContain(`podtender is not installed in ${testEnv.namespace}`);
});
