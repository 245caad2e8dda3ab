// The real programs, as pods on the real node.
import { readFileSync } from 'node:fs';
import { expect } from 'vitest';
import { nodeTest as test } from '../../support/fixtures.ts';
import { scratchFile } from '../../support/helm.ts';
import { imageOf } from '../../support/neighbours.ts';
import { app, container, runPod, startBoth, statusOf, untilPhase, untilPod } from '../../support/sidecar-pods.ts';
import { logOf } from '../../support/stand-ins.ts';
import { eventually } from '../../support/test-env.ts';

const untilOpen = (port) =>
  `until grep -qis ':${port.toString(16).padStart(4, '0')} 0*:0000 0A' /proc/net/tcp*; do sleep 0.2; done`;

test(
  "Vault's agent revokes its token in its preStop hook, and then quits",
  { timeout: 600_000 },
  async ({ testEnv }) => {
    const image = await imageOf('vault');
    const server = container(
      'vault',
      'exec vault server -dev -dev-no-store-token -dev-root-token-id=root -dev-listen-address=0.0.0.0:8200',
      { image },
    );
    await Promise.all([startBoth(testEnv), runPod(testEnv, 'vault', [server])]);
    const { status } = await untilPod(testEnv, 'vault', 'its address', (pod) => pod.status.podIP);
    const env = [
      { name: 'VAULT_ADDR', value: `http://${status.podIP}:8200` },
      { name: 'VAULT_TOKEN', value: 'root' },
    ];
    const config = {
      auto_auth: { method: [{ type: 'token_file', config: { token_file_path: '/tmp/token' } }] },
      api_proxy: { use_auto_auth_token: true },
      listener: [{ tcp: { address: '127.0.0.1:8200', tls_disable: true, agent_api: { enable_quit: true } } }],
    };
    const script = `until vault token create -id=job -policy=default -field=token >/tmp/token; do sleep 1; done; echo '${JSON.stringify(config)}' >/tmp/agent.json; exec vault agent -config=/tmp/agent.json`;
    const lifecycle = {
      preStop: { exec: { command: ['sh', '-c', 'VAULT_TOKEN=$(cat /tmp/token) vault token revoke -self'] } },
    };
    await runPod(testEnv, 'job', [container('vault-agent', script, { image, env, lifecycle }), app(untilOpen(8200))], {
      terminationGracePeriodSeconds: 30,
    });
    await untilPhase(testEnv, 'job', 'Succeeded');

    await runPod(testEnv, 'asks', [
      container('app', 'vault token lookup >/dev/null && vault token lookup job', { image, env }),
    ]);
    await untilPhase(testEnv, 'asks', 'Failed');
    expect(await logOf(testEnv, 'asks', 'app')).toContain('bad token');
  },
);

test("pgbouncer ends with 0 by the manual's recipe", async ({ testEnv }) => {
  const [recipe] = /^- name: pgbouncer\n( .*\n)+/m.exec(readFileSync('docs/reference/sidecar-rules.md', 'utf8'));
  const config = String.raw`[databases]\n[pgbouncer]\nlisten_addr=127.0.0.1\nunix_socket_dir=\nauth_type=any\n`;
  const pooler = container('pgbouncer', `printf '${config}' >/dev/shm/ini; exec pgbouncer /dev/shm/ini`, {
    image: await imageOf('pgbouncer'),
    securityContext: { runAsUser: 70 },
  });
  await Promise.all([
    startBoth(testEnv, { sidecarRulesFile: scratchFile(recipe) }),
    runPod(testEnv, 'job', [pooler, app(untilOpen(6432))]),
  ]);
  await untilPhase(testEnv, 'job', 'Succeeded');
  expect(await logOf(testEnv, 'job', 'pgbouncer')).toContain('got SIGINT');
});

test('rclone is left running, with the reason, while it cannot upload', async ({ testEnv }) => {
  const script =
    'mkdir /store /out; (until grep -q fuse.rclone /proc/mounts; do sleep 0.2; done; echo done >/out/report; nc -l -p 1000) & exec rclone mount /store /out --vfs-cache-mode=writes --vfs-write-back=1h';
  const sidecar = container('rclone', script, {
    image: await imageOf('rclone', 'fusermount3'),
    securityContext: { privileged: true },
  });
  await Promise.all([startBoth(testEnv), runPod(testEnv, 'job', [sidecar, app(untilOpen(1000))])]);
  const { message } = await eventually(
    'a warning',
    async () => (await testEnv.kubeEvents('job')).find(({ type }) => type === 'Warning'),
    120_000,
  );
  expect([message, statusOf(await testEnv.getPod('job'), 'rclone').state.running]).toEqual([
    expect.stringContaining('(rclone has uploads pending), and a stop could lose what the pod has written'),
    expect.anything(),
  ]);
});
