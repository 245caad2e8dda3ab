import { readFileSync } from 'node:fs';
import { Bus } from '@podtender/bus';
import { connect } from '@podtender/client';
import { Programs } from '@podtender/programs';
import { Authority, freePort, writeKubeconfig } from '@podtender/sandbox';
import { describe, expect } from 'vitest';
import { parse } from 'yaml';
import { cluster, nodeTest as test } from '../support/fixtures.ts';
import { helm, kubectl, scratchFile, succeeds } from '../support/helm.ts';
import { only, provideVolume, releaseFor, untilWell } from '../support/release.ts';
import { eventually, podtender } from '../support/test-env.ts';

async function expectBusGuarded(release) {
  const passwords = await release.passwords();
  const caFile = await release.natsAuthority();
  const as = async (user) => ({
    url: await release.forwardNats(),
    caFile,
    user,
    password: passwords[user],
    name: 'test',
  });
  await expect(Bus.connect({ url: await release.forwardNats(), caFile, name: 'anonymous' })).rejects.toThrow(
    /authorization violation/,
  );
  for (const [user, subject] of [
    ['sidecar-unmounter', 'podtender.state.pods.a.b'],
    ['watcher', 'podtender.event.sidecar.stopped.a.b'],
    ['reader', '$JS.API.CONSUMER.DELETE.PODTENDER_STATE.sidecar-unmounter'],
    ['reader', '$JS.API.CONSUMER.MSG.NEXT.PODTENDER_EVENTS.billing'],
    ['billing', 'podtender.event.sidecar.stopped.a.b'],
  ]) {
    const bus = await Bus.connect(await as(user));
    await expect(bus.connection.request(subject, '', { timeout: 10_000 })).rejects.toThrow(/Permissions Violation/);
    await bus.close();
  }
  const billing = await connect(await as('billing'));
  const next = (durable) => billing.events({ topic: 'sidecar', durable })[Symbol.asyncIterator]().next();
  expect((await next('billing')).value.type).toBe('io.podtender.sidecar.stopping');
  await billing.close();
}

describe('the chart', { timeout: 600_000 }, () => {
  test('installs, finishes Jobs through a scale-up, a lost leader and an upgrade, and leaves nothing in the way', async ({
    testEnv,
    onTestFinished,
  }) => {
    const release = await releaseFor(testEnv, onTestFinished);
    const values = {
      namespaces: [testEnv.namespace],
      nats: { persistence: await provideVolume(testEnv), users: [{ name: 'billing' }] },
      cli: { subjects: [{ kind: 'ServiceAccount', name: 'default', namespace: testEnv.namespace }] },
    };
    expect(await release.apply(values)).toContain('podtender status');
    const pods = (await testEnv.api('GET', `/api/v1/namespaces/${testEnv.ownNamespace}/pods`)).items;
    expect(pods.map(({ status }) => status.containerStatuses[0].ready)).toEqual(Array(9).fill(true));
    await release.finishJob();
    await expectBusGuarded(release);

    const passwords = await release.passwords();
    const finished = await release.underLoad(async () => {
      await succeeds(kubectl('scale', ...release.inside, 'deployment/podtender-sidecar-unmounter', '--replicas=2'));
      const leader = async () =>
        (
          await testEnv.api(
            'GET',
            `/apis/coordination.k8s.io/v1/namespaces/${testEnv.ownNamespace}/leases/podtender-watcher-pods`,
          )
        ).spec.holderIdentity;
      const first = await leader();
      await succeeds(kubectl('delete', 'pod', ...release.inside, first.replace(/-\w+$/, '')));
      await eventually('a new leader', async () => ![first, ''].includes(await leader()));
      // A new user restarts NATS, and a new setting restarts each service.
      await release.apply({
        ...values,
        nats: { ...values.nats, users: [{ name: 'billing' }, { name: 'audit' }] },
        watcher: { extraResources: [{ resource: 'jobs.batch' }] },
        sidecarUnmounter: { replicas: 2, settings: { concurrency: 8 } },
      });
    });
    await release.finishJob();
    expect(await release.passwords()).toEqual({ ...passwords, audit: expect.any(String) });

    expect(await untilWell(release)).toMatch(/sidecar-unmounter +2\/2[^]*jobs.batch .* fresh/);
    const tokenPath = `/api/v1/namespaces/${testEnv.namespace}/serviceaccounts/default/token`;
    const { token } = (await testEnv.api('POST', tokenPath, { spec: {} })).status;
    const kubeconfig = writeKubeconfig(testEnv.workDir.data('oncall.kubeconfig'), cluster.endpoint, { token });
    const { items } = JSON.parse(
      await succeeds(release.cli('get', 'jobs', '-A', '-o', 'json', '--kubeconfig', kubeconfig)),
    );
    expect([items.length, finished > 1]).toEqual([finished + 2, true]);
    expect(await succeeds(release.cli('apps', '-n', testEnv.namespace))).toMatch(
      /job:job-1 +- +Succeeded +1 succeeded/,
    );
    expect(await release.cli('runtime-class', 'phantom')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('not found'),
    });
    // The events from before NATS was restarted are still on its volume.
    expect(await succeeds(release.cli('events'))).toMatch(/sidecar.stopped +\S+\/job-1-/);

    await succeeds(helm('uninstall', 'podtender', ...release.inside, '--wait'));
    const kinds =
      'clusterroles,clusterrolebindings,roles,rolebindings,mutatingwebhookconfigurations,validatingwebhookconfigurations';
    const left = await succeeds(kubectl('get', kinds, '-A', '--no-headers', '-l', 'app.kubernetes.io/name=podtender'));
    // Other tests have releases too.
    expect(left).not.toContain(testEnv.namespace);
    await testEnv.createPod('after');
    await succeeds(kubectl('delete', 'namespace', testEnv.namespace, testEnv.ownNamespace, '--timeout=120s'));
  });

  test("works with the user's own NATS over TLS, where the command line needs only a kubeconfig too", async ({
    testEnv,
    onTestFinished,
  }) => {
    const authority = await Authority.create();
    const [server, client] = [await authority.issue('CN=nats', ['localhost']), await authority.issue('CN=client')];
    const file = (name, text) => testEnv.workDir.write(name, text);
    const tls = {
      cert_file: file('s.crt', server.certificate),
      key_file: file('s.key', server.key),
      ca_file: file('ca.crt', authority.certificate),
      verify: true,
    };
    const users = JSON.parse(await succeeds(podtender(['nats', 'permissions']))).map((user) => ({
      ...user,
      password: `4e2-${user.user}`,
    }));
    const port = await freePort();
    const config = file('own.conf', {
      listen: `127.0.0.1:${port}`,
      tls,
      jetstream: { store_dir: testEnv.workDir.data('own') },
      authorization: { users },
    });
    testEnv.workDir.processes.start('own-nats', [new Programs().path('nats-server'), '--config', config]);
    const url = `tls://localhost:${port}`;
    const files = {
      natsCaFile: tls.ca_file,
      natsCertFile: file('c.crt', client.certificate),
      natsKeyFile: file('c.key', client.key),
    };
    await testEnv.start('watcher', { natsUrl: url, natsUser: 'watcher', natsPassword: '4e2-watcher', ...files });

    // The server is outside the node's network, so the release has no pods: it only tells the command line the way.
    const release = await releaseFor(testEnv, onTestFinished);
    const secret = (name, stringData) =>
      testEnv.api('POST', `/api/v1/namespaces/${testEnv.ownNamespace}/secrets`, { metadata: { name }, stringData });
    await secret('mine', { reader: '4e2-reader' });
    await secret('tls', {
      'ca.crt': readFileSync(tls.ca_file, 'utf8'),
      'tls.crt': client.certificate,
      'tls.key': client.key,
    });
    await release.apply({
      ...only(),
      nats: { enabled: false, existingSecret: 'mine', external: { url, caSecret: 'tls', certSecret: 'tls' } },
    });

    // Other tests have releases too, and the context's namespace decides between them.
    const kubeconfig = parse(readFileSync(cluster.kubeconfig, 'utf8'));
    kubeconfig.contexts[0].context.namespace = testEnv.ownNamespace;
    const env = { KUBECONFIG: scratchFile(kubeconfig) };
    const found = await eventually('the release to be found', () => succeeds(podtender(['status'], env)));
    expect(found).toContain('All is well');
  });
});
