import { loadChartImages, reachHost } from '@podtender/sandbox';
import { expect } from 'vitest';
import { cluster, nodeTest as test } from '../support/fixtures.ts';
import { kubectl, scratchFile, succeeds } from '../support/helm.ts';
import { startRegistry, withNode } from '../support/registry.ts';
import { only, releaseFor, SMALL } from '../support/release.ts';
import { eventually, execute, PODTENDER } from '../support/test-env.ts';

test(
  'an upgrade is kept although a pod failed before it, and is taken back when a pod of its own fails',
  { timeout: 900_000 },
  async ({ testEnv, onTestFinished }) => {
    const { inside } = await releaseFor(testEnv, onTestFinished);
    const registry = await startRegistry(testEnv.workDir);
    const bridge = await reachHost(testEnv.workDir.processes, cluster.dir, registry.port);
    onTestFinished(() => void bridge.close());
    const install = (values, ...flags) =>
      execute(process.execPath, [PODTENDER, 'install', ...inside, ...flags, '-f', scratchFile(values)], {
        env: { ...registry.env, KUBECONFIG: cluster.kubeconfig },
        timeout: 600_000,
      });
    const extraEnv = [{ name: 'TOKEN', valueFrom: { secretKeyRef: { name: 'token', key: 'token' } } }];
    const platform = `linux/${process.arch === 'x64' ? 'amd64' : process.arch}`;
    await succeeds(kubectl('create', 'secret', 'generic', 'token', '--from-literal=token=1', ...inside));
    await succeeds(
      install(
        {
          ...only(),
          namespaces: [testEnv.namespace],
          nats: SMALL,
          watcher: { ...SMALL, replicas: 1 },
          recovery: { ...SMALL, extraEnv },
        },
        ...['-f', await loadChartImages(cluster.dir, 'dist', { nodeImage: false })],
        `--registry=${registry.host}`,
        `--base=${await registry.push('node:local', withNode, { platforms: [platform] })}`,
        `--platform=${platform}`,
      ),
    );

    const recovery = [...inside, '-l', 'app.kubernetes.io/component=recovery'];
    await succeeds(kubectl('delete', 'secret', 'token', ...inside));
    await succeeds(kubectl('delete', 'pods', ...recovery));
    await eventually('recovery to fail', async () =>
      (await kubectl('get', 'pods', ...recovery)).stdout.includes('CreateContainerConfigError'),
    );
    expect(await install({ watcher: { podLabels: { team: 'ops' } } })).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/note: podtender-recovery-\S+ failed before this upgrade, and still does.*token/),
    });
    expect(await install({ watcher: { extraEnv } })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('deployment/podtender-watcher did not come up. The release is back as it was'),
    });
  },
);
