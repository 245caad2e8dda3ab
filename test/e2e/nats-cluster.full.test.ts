import { expect } from 'vitest';
import { nodeTest as test } from '../support/fixtures.ts';
import { kubectl, scratchFile, succeeds } from '../support/helm.ts';
import { only, releaseFor, untilWell } from '../support/release.ts';
import { eventually, podtender } from '../support/test-env.ts';

const replicas = 3;

// A cluster-wide release would finish the pods of every other test, so it is only told of a dry run.
test(
  `runs cluster-wide on ${replicas} NATS servers with an existing Secret, and outlives each of them`,
  { timeout: 600_000 },
  async ({ testEnv, onTestFinished }) => {
    const release = await releaseFor(testEnv, onTestFinished);
    await succeeds(
      kubectl('apply', ...release.inside, '-f', scratchFile(await succeeds(podtender(['nats', 'secret'])))),
    );
    const values = {
      nats: { replicas, existingSecret: 'podtender-passwords' },
      ...only('watcher', 'recovery', 'runtimeclass-cache'),
      sidecarUnmounter: { settings: { dryRun: true } },
    };
    // The sandbox's NATS may be older than 2.10.16, so one watcher creates the streams, as docs/operations/nats.md advises.
    await release.apply({ ...values, watcher: { replicas: 1 } });
    await release.apply(values);
    for (let server = 0; server < replicas; server++) {
      await succeeds(kubectl('delete', 'pod', ...release.inside, `podtender-nats-${server}`));
      await testEnv.createPod(`after-${server}`);
      await eventually(
        'the pod to be on the bus',
        () => succeeds(release.cli('get', 'pod', `after-${server}`, '-n', testEnv.namespace)),
        120_000,
      );
      await succeeds(kubectl('rollout', 'status', ...release.inside, 'statefulset/podtender-nats'));
    }
    expect(await untilWell(release)).toMatch(/pods +\(all\) +fresh/);
  },
);
