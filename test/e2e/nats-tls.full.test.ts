// What the bundled NATS shows to the network, and to the users of the command line.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { sleep } from '@podtender/async';
import { Bus } from '@podtender/bus';
import { DEMO_IMAGE } from '@podtender/manifests';
import { writeKubeconfig } from '@podtender/sandbox';
import { expect } from 'vitest';
import { parse } from 'yaml';
import { cluster, nodeTest as test } from '../support/fixtures.ts';
import { kubectl, scratchFile, succeeds } from '../support/helm.ts';
import { only, releaseFor, untilWell } from '../support/release.ts';
import { eventually, podtender } from '../support/test-env.ts';

/** Prints the IPv4 packets of NATS's two ports, from every interface. */
const CAPTURE = `$| = 1; socket(S, 17, 2, 0x0300) or die $!; print "listening\\n";
  while (defined recv(S, $packet, 65535, 0)) { print $packet if grep { $_ == 4222 || $_ == 6222 } unpack('x20nn', $packet . "\\0" x 24) }`;

/** The traffic while a watcher and a route connect anew, and a pod is published. */
async function capture(testEnv, release, pod) {
  const node = readFileSync(join(cluster.dir, 'data', 'node', 'pid'), 'utf8').trim();
  const command = ['nsenter', `--target=${node}`, '--net', 'perl', '-e', CAPTURE];
  const capturing = testEnv.workDir.processes.start(`capture-${pod}`, command);
  await capturing.until('it to listen', () => capturing.log().includes('listening'));
  await succeeds(kubectl('delete', 'pod', ...release.inside, '-l', 'app.kubernetes.io/component=watcher'));
  await succeeds(kubectl('delete', 'pod', ...release.inside, 'podtender-nats-1'));
  await succeeds(kubectl('rollout', 'status', ...release.inside, 'statefulset/podtender-nats'));
  await untilPublished(testEnv, release, pod);
  await capturing.stop();
  return capturing.log();
}

async function untilPublished(testEnv, release, pod) {
  await testEnv.createPod(pod);
  await eventually(
    `${pod} on the bus`,
    () => succeeds(release.cli('get', 'pod', pod, '-n', testEnv.namespace)),
    180_000,
  );
}

test(
  'TLS is switched on under three servers, hides passwords and names, and is renewed with no connection lost',
  { timeout: 1_200_000 },
  async ({ testEnv, onTestFinished }) => {
    const release = await releaseFor(testEnv, onTestFinished);
    const secret = await succeeds(podtender(['nats', 'secret']));
    const passwords = parse(secret).stringData;
    await succeeds(kubectl('apply', ...release.inside, '-f', scratchFile(secret)));
    const nats = { replicas: 3, existingSecret: 'podtender-passwords' };
    const values = { ...only('watcher', 'recovery'), watcher: { replicas: 1 }, namespaces: [testEnv.namespace], nats };
    const seenIn = (traffic, pod) => [passwords.watcher, passwords.route, pod].map((each) => traffic.includes(each));

    await release.apply({ ...values, nats: { ...nats, tls: { enabled: false } } });
    expect(seenIn(await capture(testEnv, release, 'in-the-clear'), 'in-the-clear')).toEqual([true, true, true]);
    await release.apply(values);
    const traffic = await capture(testEnv, release, 'encrypted');
    expect([traffic.includes('tls_required'), ...seenIn(traffic, 'encrypted')]).toEqual([true, false, false, false]);

    const address = { caFile: await release.natsAuthority(), user: 'reader', password: passwords.reader, name: 'test' };
    const open = async () => {
      const bus = await Bus.connect({ ...address, url });
      onTestFinished(() => bus.close());
      return bus.connection;
    };
    const url = await release.forwardNats();
    const serialOf = ({ protocol }) => protocol.transport.socket.getPeerCertificate().serialNumber;
    const held = await open();
    const restarts = () =>
      succeeds(
        kubectl(
          'get',
          'pods',
          ...release.inside,
          '-l',
          'app.kubernetes.io/component in (nats,watcher)',
          '-o',
          'jsonpath={..uid} {..restartCount}',
        ),
      );
    const [serial, before] = [serialOf(held), await restarts()];
    // For a longer lifetime, the present certificate is due.
    const job = await succeeds(
      kubectl(
        'create',
        'job',
        'renew',
        '--from=cronjob/podtender-nats-renew',
        ...release.inside,
        '--dry-run=client',
        '-o',
        'yaml',
      ),
    );
    await succeeds(
      kubectl('create', ...release.inside, '-f', scratchFile(job.replace('--lifetime=8760h', '--lifetime=20000h'))),
    );
    await eventually(
      'the new certificate',
      async () => (await sleep(3000), serialOf(await open()) !== serial),
      240_000,
    );
    await untilPublished(testEnv, release, 'renewed');
    expect([serialOf(held), held.isClosed(), await restarts()]).toEqual([serial, false, before]);
    expect(await untilWell(release)).toMatch(/pods .* fresh/);
  },
);

test(
  'no pod reaches the monitoring port, and with an existing Secret, even a late one, the users of the command line get one password',
  { timeout: 600_000 },
  async ({ testEnv, onTestFinished }) => {
    const release = await releaseFor(testEnv, onTestFinished);
    const values = {
      ...only('watcher', 'recovery'),
      namespaces: [testEnv.namespace],
      nats: { existingSecret: 'podtender-passwords' },
      cli: { subjects: [{ kind: 'ServiceAccount', name: 'default', namespace: testEnv.namespace }] },
    };
    // As under Argo CD, the pods may be there before the Secret.
    await release.apply(values, 'deploy/chart', '--wait=false');
    const watchers = ['pods', ...release.inside, '-l', 'app.kubernetes.io/component=watcher'];
    await eventually('the watcher to wait for it', async () =>
      (await succeeds(kubectl('get', ...watchers))).includes('Init:CreateContainerConfigError'),
    );
    await succeeds(
      kubectl('apply', ...release.inside, '-f', scratchFile(await succeeds(podtender(['nats', 'secret'])))),
    );
    await release.apply(values);
    const ip = await succeeds(
      kubectl('get', 'pod', ...release.inside, 'podtender-nats-0', '-o', 'jsonpath={.status.podIP}'),
    );
    const script = `for port in 4222 8222; do nc -w 2 ${ip} $port </dev/null >/dev/null 2>&1 && echo $port; done; true`;
    const containers = [{ name: 'app', image: DEMO_IMAGE, command: ['sh', '-c', script] }];
    await testEnv.api('POST', testEnv.pods, {
      metadata: { name: 'other' },
      spec: { restartPolicy: 'Never', containers },
    });
    await eventually('the pod to end', async () => (await testEnv.getPod('other')).status.phase === 'Succeeded');
    expect(await testEnv.kube.send({ path: `${testEnv.pods}/other/log` })).toBe('4222\n');

    const { token } = (
      await testEnv.api('POST', `/api/v1/namespaces/${testEnv.namespace}/serviceaccounts/default/token`, { spec: {} })
    ).status;
    const kubeconfig = writeKubeconfig(testEnv.workDir.data('oncall.kubeconfig'), cluster.endpoint, { token });
    expect(await succeeds(release.cli('get', 'pods', '-n', testEnv.namespace, '--kubeconfig', kubeconfig))).toContain(
      'other',
    );
    const readable = [];
    for (const { metadata, data } of (await testEnv.api('GET', `/api/v1/namespaces/${testEnv.ownNamespace}/secrets`))
      .items) {
      const { code } = await kubectl('get', 'secret', metadata.name, ...release.inside, `--kubeconfig=${kubeconfig}`);
      if (code === 0) readable.push(...Object.keys(data));
    }
    expect(readable.sort()).toEqual(['ca.crt', 'reader']);
  },
);
