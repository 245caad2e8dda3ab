import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { nodeTest as test } from '../../support/fixtures.ts';
import { scratchFile, succeeds } from '../../support/helm.ts';
import { podtender } from '../../support/test-env.ts';
import { LONG, openShop } from './shop.ts';

test(
  'a hook is replaced by what `migrations init` prints, with only the edits that it names',
  LONG,
  async ({ testEnv }) => {
    const shop = await openShop(testEnv, { withMigrator: false, migrationHook: true, required: false });
    const chart = testEnv.workDir.data('chart');
    cpSync(shop.chart, chart, { recursive: true });
    shop.chart = chart;
    await shop.deploy();
    expect(shop.journal).toEqual(['as owner', 'migrated 1']);

    const rendered = await succeeds(shop.helm('template', 'shop', chart, '--values', scratchFile(shop.values)));
    const printed = await succeeds(podtender(['migrations', 'init', scratchFile(rendered)]));
    const edits = printed.replace(/\n# {2,}/g, ' ').match(/^# \d+\. .*/gm);
    expect(edits).toEqual([
      '# 1. Delete job/migrate (shop/templates/migration-hook.yaml).',
      '# 2. Delete configmap/sql-hook (shop/templates/migration-hook.yaml), which only the hook uses.',
      expect.stringMatching(
        /^# 3. Add the annotation migrations.coderanger.net\/required: 'true' to .* deployment\/web/,
      ),
      expect.stringMatching(/^# 4. Make spec.forRelease change with each release/),
    ]);
    rmSync(join(chart, 'templates/migration-hook.yaml'));
    const pod = join(chart, 'templates/_pod.tpl');
    writeFileSync(pod, readFileSync(pod, 'utf8').replace('{{ quote .root.Values.required }}', "'true'"));
    const migrator = printed.replace(/^( +forRelease: .*#)1/m, '$1{{ .Values.build }}');
    writeFileSync(join(chart, 'templates/migrator.yaml'), migrator);

    for (const build of ['2', '3']) {
      await shop.deploy({ build });
      await shop.logs(`started ${build}`);
      const lines = shop.lines('journal');
      expect(lines.indexOf(`migrated ${build}`)).toBeLessThan(lines.indexOf(`started ${build}`));
    }
    expect(shop.journal).toEqual(['1', '2', '3'].flatMap((build) => ['as owner', `migrated ${build}`]));
    expect((await shop.migrator('web-db')).status.history).toContainEqual(
      expect.objectContaining({ release: 'sandbox.local/demo:1#3', result: 'Succeeded' }),
    );
  },
);
