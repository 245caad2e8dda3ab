import { join } from 'node:path';
import { run } from '@podtender/programs';
import { expect, test } from 'vitest';
import { KUBERNETES_VERSIONS, kubernetesOfVersion, oldestHelm } from '../support/versions.ts';

test('the chosen versions are the ones that are installed', { timeout: 900_000 }, async () => {
  expect(await run([await oldestHelm(), 'version', '--short'])).toMatch(/^v3\.14\b/);
  for (const version of KUBERNETES_VERSIONS)
    expect(await run([join(await kubernetesOfVersion(version), 'kubelet'), '--version'])).toContain(version);
});
