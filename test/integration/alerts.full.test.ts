// Each alert rule, judged by Prometheus's own tool; and the GitHub workflows, by actionlint.
import { readdirSync } from 'node:fs';
import { Programs } from '@podtender/programs';
import { expect } from 'vitest';
import { SERVICE_NAMES } from '@podtender/manifests';
import { test } from '../support/fixtures.ts';
import { render, scratchFile, succeeds } from '../support/helm.ts';
import { execute } from '../support/test-env.ts';
import { valuesKeyOf } from '../support/values-key.ts';

const [STEADY, RISING, ZERO, ONE, ABSENT] = ['5x120', '0+1x120', '0x120', '1x120', '_x120'];
const event = (topic, what) => [`events_total{topic="${topic}",what="${what}"}`, STEADY, RISING];

/** For each alert: a series, its values while all is healthy, and values for which it fires. */
const CASES = {
  PodtenderServiceNotReady: ['ready{pod="p"}', ONE, ZERO],
  PodtenderMessagesSetAside: ['messages_set_aside_total{pod="p"}', STEADY, RISING],
  PodtenderFeedStale: ['feed_synced{resource="pods"}', ONE, ZERO, ABSENT],
  PodtenderStreamFull: ['feed_stream_full_total{resource="pods"}', STEADY, RISING],
  PodtenderObjectRefused: ['feed_refused_total{resource="pods"}', STEADY, RISING],
  PodtenderSidecarStuck: event('sidecar', 'stuck'),
  PodtenderPodsLost: event('application', 'pods-lost'),
  PodtenderRuntimeClassTrouble: ['runtime_class_warnings{pod="p"}', ZERO, ONE],
  PodtenderWebhookErrors: ['admissions_total{outcome="failed"}', STEADY, RISING],
  PodtenderInjectorDown: ['certificate_expiry_seconds{pod="p"}', STEADY, ABSENT],
  PodtenderCertificateExpiring: ['certificate_expiry_seconds{pod="p"}', '700000x120', '600000x120'],
  PodtenderMigrationFailed: ['migrator_unready_seconds{reason="MigrationsFailed"}', STEADY, '0+60x120'],
  PodtenderMigrationSlow: ['migrator_unready_seconds{reason="WaitingForSpec"}', '0+30x120', '0+60x120'],
  PodtenderPostMigrationFailed: ['migrator_post_pending_seconds{reason="PostMigrationsFailed"}', ABSENT, RISING],
  PodtenderDiskFailures: event('disk', 'delete-failed'),
  PodtenderDiskCredentialsExpiring: ['disk_renewals_overdue{pod="p"}', ZERO, ONE],
  PodtenderDiskProvisionerDown: ['disk_renewals_overdue{pod="p"}', ZERO, ABSENT],
  PodtenderVolumeStalled: ['attached_disks{state="stalled"}', ZERO, ONE],
  PodtenderVolumeFailed: event('attachment', 'failed'),
  PodtenderSinkDown: ['incident_sink_up{sink="webhook"}', ONE, ZERO],
};

async function runTool(name, ...args) {
  const programs = new Programs();
  await programs.ensure([name]);
  return succeeds(execute(programs.path(name), args, { env: programs.environment() }));
}

test('each alert is silent while all is healthy, and fires for its trouble', async () => {
  const values = Object.fromEntries(SERVICE_NAMES.map((name) => [valuesKeyOf(name), { enabled: true }]));
  values.diskProvisioner.azure = { existingSecret: 'account' };
  const { groups } = (await render({ ...values, monitoring: { alertRules: { enabled: true } } })).one(
    'PrometheusRule',
    'alerts',
  ).spec;
  expect(groups.flatMap(({ rules }) => rules.map(({ alert }) => alert)).sort()).toEqual(Object.keys(CASES).sort());
  const tests = Object.entries(CASES).flatMap(([alert, [series, ...courses]]) =>
    courses.map((course, fires) => ({
      name: `${alert} with ${course}`,
      interval: '1m',
      input_series: [{ series: `podtender_${series.replace('{', '{namespace="ops",')}`, values: course }],
      promql_expr_test: [
        {
          expr: `count(ALERTS{alertname="${alert}",alertstate="firing"})`,
          eval_time: '90m',
          exp_samples: fires ? [{ labels: '{}', value: 1 }] : [],
        },
      ],
    })),
  );
  expect(
    await runTool('promtool', 'test', 'rules', scratchFile({ rule_files: [scratchFile({ groups })], tests })),
  ).toContain('SUCCESS');
});

test('the GitHub workflows pass actionlint', async () => {
  const files = readdirSync('.github/workflows').map((name) => `.github/workflows/${name}`);
  expect(await runTool('actionlint', ...files)).toBe('');
});
