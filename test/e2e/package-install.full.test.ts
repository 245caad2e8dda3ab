import { join } from 'node:path';
import { Programs } from '@podtender/programs';
import { copyBusyBox, copyProgram, reachHost } from '@podtender/sandbox';
import { describe, expect } from 'vitest';
import { cluster, nodeTest as test } from '../support/fixtures.ts';
import { helm, kubectl, scratchFile, succeeds } from '../support/helm.ts';
import { install, SUBSCRIBER, tarball } from '../support/package.ts';
import { startRegistry, withNode } from '../support/registry.ts';
import { releaseFor, SMALL } from '../support/release.ts';
import { eventually, execute } from '../support/test-env.ts';

describe('the package', { timeout: 600_000 }, () => {
  test('installs podtender with one command and no Docker, on a node that pulls the image', async ({
    testEnv,
    onTestFinished,
  }) => {
    const [{ project }, registry, release] = await Promise.all([
      install(tarball, onTestFinished),
      startRegistry(testEnv.workDir),
      releaseFor(testEnv, onTestFinished),
    ]);
    expect(SUBSCRIBER.trim().split('\n').length).toBeLessThanOrEqual(10);
    const forwarder = await reachHost(testEnv.workDir.processes, cluster.dir, registry.port);
    onTestFinished(() => void forwarder.close());
    const withNats = async (rootfs) => {
      const programs = new Programs();
      await copyBusyBox(programs, rootfs);
      await copyProgram(programs.path('nats-server'), rootfs, 'bin/nats-server');
    };
    const [base] = await Promise.all([registry.push('node:24', withNode), registry.push('nats:2', withNats)]);
    const env = { ...registry.env, KUBECONFIG: cluster.kubeconfig };
    const podtender = (...args) =>
      execute(join(project, 'node_modules', '.bin', 'podtender'), [...args, ...release.inside], { cwd: project, env });
    const values = scratchFile({
      ...{ mode: 'compact', compact: SMALL, namespaces: [testEnv.namespace] },
      nats: {
        ...SMALL,
        image: { registry: registry.host, repository: 'nats', tag: '2' },
        persistence: { enabled: false },
      },
    });

    const first = await succeeds(
      podtender('install', `--registry=${registry.host}/team`, `--base=${base}`, '-f', values),
    );
    expect(first).toMatch(/ok +webhook +the API server reaches it[^]*is installed in/);
    const pulls = await succeeds(kubectl('get', 'events', ...release.inside, '--field-selector=reason=Pulled'));
    expect(pulls).toContain(`Successfully pulled image "${registry.host}/team/podtender@sha256:`);
    await release.finishJob();
    expect(await eventually('the check to pass', () => succeeds(podtender('check')))).toMatch(
      /ok +nats[^]*ok +migration-runner/,
    );
    expect(await succeeds(podtender('install'))).toContain('nothing was changed');
    expect(JSON.parse(await succeeds(helm('history', 'podtender', ...release.inside, '-o', 'json')))).toHaveLength(1);

    // As behind a firewall: the injector is ready, and the API server's calls do not arrive.
    const patch = [{ op: 'replace', path: '/spec/ports/0/targetPort', value: 9 }];
    await testEnv.api('PATCH', `/api/v1/namespaces/${testEnv.ownNamespace}/services/podtender-migrations`, patch);
    await succeeds(
      kubectl('delete', 'pod', ...release.inside, '-l', 'app.kubernetes.io/component=compact', '--grace-period=1'),
    );
    await eventually('the webhook to be found unreachable', async () => {
      const { code, stdout } = await podtender('check');
      expect([code, stdout.match(/^FAILED.*\n.*/gm)]).toEqual([
        1,
        [expect.stringMatching(/webhook .*cannot reach it.*\n.*firewall/)],
      ]);
      return true;
    });
  });
});
