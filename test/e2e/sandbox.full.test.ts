import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  chmodSync,
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { defaultCacheDir, Programs } from '@podtender/programs';
import { copyProgram, readRecord } from '@podtender/sandbox';
import { describe, expect } from 'vitest';
import { nodeTest, test } from '../support/fixtures.ts';
import { cleanEnvironment, eventually, execute, podtender, PODTENDER } from '../support/test-env.ts';

function folder(onTestFinished) {
  const dir = mkdtempSync(join(tmpdir(), 'podtender-sandbox test-'));
  onTestFinished(async () => {
    await podtender(['sandbox', 'down', '--dir', dir]);
    rmSync(dir, { recursive: true, force: true });
  });
  return dir;
}

const inShell = (dir, script) => execute('sh', ['-ec', `. "$0/env"; ${script}`, dir]);

/** The processes that name the folder, or have it in their environment. */
async function processesOf(dir) {
  const { stdout } = await execute('ps', ['axeww', '-o', 'pid=,args=']);
  return stdout.split('\n').filter((line) => line.includes(dir));
}

function startInForeground(...args) {
  const child = spawn(process.execPath, [PODTENDER, 'sandbox', 'start', ...args], {
    env: cleanEnvironment(),
    detached: true,
  });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
  const shows = (text) =>
    eventually(`"${text}"`, () => output.includes(text) || Promise.reject(new Error(output)), 150_000);
  return { child, shows, output: () => output };
}

describe('a sandbox', () => {
  nodeTest(
    "shows the Job stuck and then completed, takes an image, and leaves nothing at its owner's death",
    async ({ onTestFinished }) => {
      const dir = folder(onTestFinished);
      const owner = startInForeground('--dir', dir, '--examples', '--node');
      await owner.shows('Ctrl-C stops it');
      expect(owner.output()).toMatch(/stuck:[^]* 1\/2 +NotReady[^]*SidecarStopped[^]*completed:[^]* 0\/2 +Completed/);

      expect(owner.output()).toMatch(/etl +root.etl +\w+ .*cpu=150m,memory=96Mi[^]*Handler: +runc/);

      const rootfs = join(dir, 'rootfs');
      await copyProgram(new Programs().path('busybox'), rootfs);
      expect((await podtender(['sandbox', 'image', '--dir', dir, 'mine:1', rootfs])).code).toBe(0);
      const script =
        'busybox nslookup kubernetes.default.svc.cluster.local; busybox nc -w 5 10.96.0.1 443 </dev/null && echo reached';
      const pod = await inShell(
        dir,
        `kubectl run p --image=mine:1 --restart=Never -- busybox sh -c '${script}'; kubectl wait pod/p --for=jsonpath={.status.phase}=Succeeded; kubectl logs p`,
      );
      expect(pod.stdout).toMatch(/10\.96\.0\.1[^]*reached/);

      const enter = [join(dir, 'data', 'node', 'namespaces.sh'), 'enter', 'sh', '-ec'];
      const attach = (file) => `truncate -s 1M ${file}; losetup --find --show ${file}`;
      const loops = (
        await execute('sh', [...enter, `${attach('/var/lib/kubelet/a.img')}; ${attach('/run/b.img')}`])
      ).stdout
        .trim()
        .split('\n');
      const cgroups = readFileSync(join(dir, 'data', 'node', 'cgroups'), 'utf8')
        .trim()
        .split('\n')
        .map((line) => line.split(' ')[3]);
      const pidNamespace = (await execute('sh', [...enter, 'readlink /proc/self/ns/pid'])).stdout.replace(/\D/g, '');
      const traces = async () => [
        ...(await processesOf(dir)),
        ...(await execute('ps', ['ax', '-o', 'pidns='])).stdout.split(/\s+/).filter((each) => each === pidNamespace),
        ...loops.filter((loop) => existsSync(`/sys/block/${loop.slice('/dev/'.length)}/loop/backing_file`)),
        ...cgroups.filter((group) => existsSync(group)),
      ];
      expect(await traces()).toEqual(expect.arrayContaining([...loops, ...cgroups, pidNamespace]));
      expect([loops.length, readFileSync('/proc/mounts', 'utf8').includes('podtender-sandbox')]).toEqual([2, false]);

      owner.child.kill('SIGKILL');
      await eventually('every trace to go', async () => expect(await traces()).toEqual([]) && true);
    },
  );

  nodeTest.for([
    ['runc', /did not start\. The kubelet says: .*no cpu\.weight in this cgroup.*\nThe node's cgroup needs/],
    ['kube-proxy', /kube-proxy exited[^]*no cpu\.weight in this cgroup/],
  ])(
    'fails with the reason, also without --node, when %s does not work',
    async ([program, reason], { onTestFinished }) => {
      const [dir, cache] = [folder(onTestFinished), folder(onTestFinished)];
      for (const set of readdirSync(defaultCacheDir()))
        symlinkSync(join(defaultCacheDir(), set), join(cache, `${set}-real`));
      // runc reports to containerd through the file that its option --log names.
      const broken = `#!/bin/sh
      said='{"level":"error","msg":"no cpu.weight in this cgroup"}'
      while [ $# -gt 0 ]; do if [ "$1" = --log ]; then echo "$said" >"$2"; fi; shift; done
      echo "$said"; exit 1`;
      mkdirSync(join(cache, 'set-0', 'bin'), { recursive: true });
      writeFileSync(join(cache, 'set-0', 'bin', program), broken, { mode: 0o755 });

      const up = ['sandbox', 'up', '--dir', dir, '--services=none'];
      const { code, stderr } = await podtender(up, { PODTENDER_CACHE_DIR: cache });
      expect([code, stderr]).toEqual([1, expect.stringMatching(reason)]);
      expect(stderr).not.toContain('is up');
      expect(await processesOf(dir)).toEqual([]);
    },
  );

  test('comes up detached, runs its services under their own accounts, and goes down', async ({ onTestFinished }) => {
    const dir = folder(onTestFinished);
    expect(await podtender(['sandbox', 'up', '--dir', dir, '--no-node', '--resources', 'nodes'])).toMatchObject({
      code: 0,
    });
    const can = (service, right) =>
      `kubectl auth can-i ${right} --as system:serviceaccount:podtender:podtender-${service} || true`;
    const permissions = await inShell(
      dir,
      [can('watcher', 'watch nodes'), can('watcher', 'list secrets'), can('sidecar-unmounter', 'list pods')].join(';'),
    );
    expect(permissions.stdout).toBe('yes\nno\nno\n');
    expect(await inShell(dir, 'podtender status; helm version')).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/nodes .* fresh/),
    });
    expect(await podtender(['sandbox', 'up', '--dir', dir])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('a sandbox is running'),
    });

    expect((await podtender(['sandbox', 'down', '--dir', dir])).code).toBe(0);
    expect([await processesOf(dir), readdirSync(dir).sort()]).toEqual([[], ['logs', 'sandbox.json']]);
  });

  test('stops at Ctrl-C while it is still starting', async ({ onTestFinished }) => {
    const dir = folder(onTestFinished);
    const owner = startInForeground('--dir', dir);
    await eventually('the API server to be started', async () =>
      (await processesOf(dir)).some((line) => line.includes('kube-apiserver')),
    );
    process.kill(-owner.child.pid, 'SIGINT');
    await once(owner.child, 'exit');
    expect([owner.child.exitCode, await processesOf(dir)]).toEqual([0, []]);
  });

  test('says why, and runs the control plane, for a user who is not root', async ({ onTestFinished }) => {
    const home = folder(onTestFinished);
    const dir = join(home, 'sandbox');
    cpSync(dirname(PODTENDER), join(home, 'dist'), { recursive: true });
    mkdirSync(join(home, 'bin'));
    const programs = new Programs();
    for (const name of ['etcd', 'kube-apiserver', 'kube-controller-manager', 'kubectl', 'helm', 'nats-server']) {
      cpSync(programs.path(name), join(home, 'bin', name), { dereference: true });
    }
    cpSync(process.execPath, join(home, 'bin', 'node'));
    chmodSync(home, 0o777);
    const user = {
      ...(process.getuid() === 0 && { uid: 65534, gid: 65534 }),
      cwd: home,
      env: { HOME: home, PODTENDER_CACHE_DIR: join(home, 'cache'), PATH: `${home}/bin:/usr/bin:/bin` },
    };
    const asUser = (...args) =>
      execute(join(home, 'bin', 'node'), [join(home, 'dist', 'podtender.mjs'), 'sandbox', ...args, '--dir', dir], user);
    onTestFinished(() => asUser('down'));

    expect(await asUser('up', '--node')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/the node cannot run here: it needs (root|Linux)/),
    });
    expect(await asUser('up', '--examples')).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/it needs (root|Linux)\. Running the control plane[^]*needs a node/),
    });
    expect(readRecord(dir)).toMatchObject({ running: true, hasNode: false });
  });

  test("does not touch a folder's own files", async ({ onTestFinished }) => {
    const dir = folder(onTestFinished);
    writeFileSync(join(dir, 'data'), 'precious');
    expect(await podtender(['sandbox', 'up', '--dir', dir])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('choose another --dir'),
    });
    expect(readFileSync(join(dir, 'data'), 'utf8')).toBe('precious');
  });
});
