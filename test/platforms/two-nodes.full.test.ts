import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DEMO_IMAGE } from '@podtender/manifests';
import { run } from '@podtender/programs';
import { apply, buildImage, copyBusyBox, openWorkDir, startCluster, whyNoNode } from '@podtender/sandbox';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { eventually, execute, podtender } from '../support/test-env.ts';

const timeout = 600_000;
const until = (what, probe) => eventually(what, probe, 240_000);
const newFolder = () => mkdtempSync(join(tmpdir(), 'podtender-nodes-'));
const withNodes = describe.skipIf(!process.env.CI && whyNoNode(tmpdir()) !== undefined);

withNodes('a cluster of two nodes', { timeout }, () => {
  const [FIRST, SECOND] = ['sandbox', 'sandbox-2'];
  const IMAGE = 'sandbox.local/web:1';
  let workDir, cluster;

  const kubectl = async (...args) =>
    (await run([workDir.programs.path('kubectl'), '--kubeconfig', cluster.kubeconfig, ...args], { timeout })).trim();
  const field = (object, path) => kubectl('get', ...object.split(' '), `--output=jsonpath={${path}}`);
  const readiness = () => field(`node/${SECOND}`, '.status.conditions[?(@.type=="Ready")].status');
  const fetchFrom = (node, host) =>
    kubectl('exec', `web-${node}`, '--', 'timeout', '3', 'wget', '-qO-', `http://${host}/name`);
  const expectEachReachesTheOther = async () => {
    for (const [from, to] of [
      [FIRST, SECOND],
      [SECOND, FIRST],
    ]) {
      const byAddress = async () => fetchFrom(from, await field(`pod/web-${to}`, '.status.podIP'));
      expect(await until(`${from} to reach the pod on ${to}`, byAddress)).toBe(`web-${to}`);
      expect(await until(`${from} to reach its Service`, () => fetchFrom(from, `web-${to}`))).toBe(`web-${to}`);
    }
  };

  beforeAll(async () => {
    workDir = openWorkDir(newFolder());
    cluster = await startCluster(workDir, 'required', { nodes: 2 });
    await buildImage(workDir.dir, { name: IMAGE }, (rootfs) => copyBusyBox(workDir.programs, rootfs));
    for (const nodeName of [FIRST, SECOND]) {
      const metadata = { name: `web-${nodeName}`, namespace: 'default', labels: { on: nodeName } };
      const command = ['sh', '-c', 'hostname >/tmp/name; exec httpd -f -h /tmp'];
      const spec = { nodeName, terminationGracePeriodSeconds: 1, containers: [{ name: 'web', image: IMAGE, command }] };
      await apply(cluster.kube, { apiVersion: 'v1', kind: 'Pod', metadata, spec });
      const service = { selector: metadata.labels, ports: [{ port: 80 }] };
      await apply(cluster.kube, { apiVersion: 'v1', kind: 'Service', metadata, spec: service });
    }
    await kubectl('wait', 'pods', '--all', '--for=condition=Ready', '--timeout=240s');
  }, timeout);

  afterAll(async () => {
    cluster?.kube.close();
    await workDir.processes.close();
    rmSync(workDir.dir, { recursive: true, force: true });
  }, timeout);

  test('pods of one loaded image reach each other across the nodes, by address and by the name of a Service', () =>
    expectEachReachesTheOther());

  test('a node that is cut off is lost to Kubernetes while its pods run on, and recovers when reconnected', async () => {
    const address = await field(`pod/web-${SECOND}`, '.status.podIP');
    await cluster.secondNode.cutOff();
    await expect(fetchFrom(FIRST, address), 'it times out').rejects.toThrow(/exit code 143/);
    await until('the node to be lost', async () => (await readiness()) === 'Unknown');
    expect(await cluster.secondNode.exec(['busybox', 'wget', '-qO-', `http://${address}/name`])).toBe(
      `web-${SECOND}\n`,
    );

    await cluster.secondNode.reconnect();
    await until('the node to be Ready', async () => (await readiness()) === 'True');
    await expectEachReachesTheOther();
    expect(await field(`pod/web-${SECOND}`, '.status.containerStatuses[0].restartCount')).toBe('0');
  });

  test('a killed node loses its processes and mounts, keeps its own folders, and runs its pods again', async () => {
    const { secondNode } = cluster;
    const sh = async (script) => (await secondNode.exec(['sh', '-ec', `cd /var/lib/kubelet; ${script}`])).trim();
    const pidNamespace = await sh(
      'touch kept; mkdir mounted; mount -t tmpfs tmpfs mounted; touch mounted/lost; stat -Lc %i /proc/self/ns/pid',
    );
    const pidNamespaces = async () => (await execute('ps', ['ax', '-o', 'pidns='])).stdout.split(/\s+/);
    expect(await pidNamespaces()).toContain(pidNamespace);
    const keptOn = (folder) => existsSync(workDir.data(folder, 'root/var/lib/kubelet/kept'));
    expect([keptOn('node'), keptOn('node-2')]).toEqual([false, true]);

    await secondNode.kill();
    expect(await pidNamespaces()).not.toContain(pidNamespace);
    await expect(sh('true')).rejects.toThrow('is not running');
    await expect(secondNode.cutOff()).rejects.toThrow('restart it first');
    expect(await until('the first node to serve', () => fetchFrom(FIRST, `web-${FIRST}`))).toBe(`web-${FIRST}`);

    await secondNode.restart();
    expect(await sh('find kept mounted')).toBe('kept\nmounted');
    await expectEachReachesTheOther();
    expect(await field(`pod/web-${SECOND}`, '.status.containerStatuses[0].restartCount')).toBe('1');
  });

  test("draining a node moves a Deployment's pod to the other", async () => {
    const command = ['sh', '-c', 'trap exit TERM; sleep 3600 & wait'];
    await kubectl('create', 'deployment', 'mover', `--image=${DEMO_IMAGE}`, '--', ...command);
    const runsOn = async () => {
      await kubectl('wait', 'pod', '--selector=app=mover', '--for=condition=Ready');
      return field('pods --selector=app=mover', '.items[*].spec.nodeName');
    };
    const before = await until('the pod to run', runsOn);
    await kubectl('drain', before, '--force');
    expect([before, await until('its replacement to run', runsOn)].sort()).toEqual([FIRST, SECOND]);
  });

  test('a controller acts under its own ServiceAccount', async () => {
    await kubectl('delete', 'clusterrolebinding', 'system:controller:replicaset-controller');
    const account = 'system:serviceaccount:kube-system:replicaset-controller';
    await until('the right to go', () =>
      kubectl('auth', 'can-i', 'create', 'pods', `--as=${account}`).then(
        () => false,
        () => true,
      ),
    );
    await kubectl('create', 'deployment', 'refused', `--image=${DEMO_IMAGE}`);
    const log = () => readFileSync(join(workDir.dir, 'logs', 'kube-controller-manager.log'), 'utf8');
    const refused = await until(
      'a refusal',
      () => /default\/refused-.* forbidden: User \\*"([\w:-]+)/.exec(log())?.[1],
    );
    expect(refused).toBe(account);
  });
});

withNodes('sandbox up --nodes 2', { timeout }, () => {
  test('lets a disk follow its pod to the other node, and leaves nothing behind', async ({ onTestFinished }) => {
    const dir = newFolder();
    onTestFinished(async () => {
      await podtender(['sandbox', 'down', '--dir', dir]);
      rmSync(dir, { recursive: true, force: true });
    }, timeout);
    const services = '--services=watcher,disk-provisioner,disk-attacher,disk-server';
    expect(await podtender(['sandbox', 'up', '--dir', dir, '--nodes=2', '--no-node'])).toMatchObject({ code: 2 });
    expect(await podtender(['sandbox', 'up', '--dir', dir, '--nodes=2', services])).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('the node sandbox-2 is up'),
    });
    const writeOn = (node, other) => `kubectl cordon ${other}; kubectl uncordon ${node}
      kubectl apply -f examples/disk.yaml -f examples/disk-pod.yaml
      kubectl wait pod/example-disk-user --for=jsonpath={.status.phase}=Succeeded --timeout=240s
      kubectl get pod/example-disk-user -o 'jsonpath=on {.spec.nodeName}: '; kubectl logs example-disk-user | wc -l
      kubectl delete pod/example-disk-user`;
    const script = `. ./env; ${writeOn('sandbox-2', 'sandbox')}; ${writeOn('sandbox', 'sandbox-2')}`;
    expect(await execute('sh', ['-ec', script], { cwd: dir, timeout })).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/on sandbox-2: 1\n[^]*on sandbox: 2\n/),
    });

    const cgroups = ['node', 'node-2'].flatMap((node) =>
      readFileSync(join(dir, 'data', node, 'cgroups'), 'utf8').match(/\S+$/gm),
    );
    const traces = async () => [
      ...(await execute('ps', ['axww', '-o', 'args='])).stdout.split('\n').filter((line) => line.includes(dir)),
      ...cgroups.filter((group) => existsSync(group)),
    ];
    expect(await traces()).toEqual(expect.arrayContaining(cgroups));
    expect((await podtender(['sandbox', 'down', '--dir', dir])).code).toBe(0);
    expect(await traces()).toEqual([]);
  });
});
