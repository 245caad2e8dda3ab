// The sandbox on cgroup v2, in an emulated machine. Its root also has the right to grow a mounted ext4.
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { shellQuote } from '@podtender/async';
import { DEMO_IMAGE } from '@podtender/manifests';
import { CONTROL_PLANE_PROGRAMS, DISK_PROGRAMS, NODE_PROGRAMS, openWorkDir } from '@podtender/sandbox';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { eventually, PODTENDER } from '../support/test-env.ts';
import { bootVirtualMachine } from '../support/virtual-machine.ts';

const timeout = 3_600_000;
const SANDBOX = `node ${shellQuote(PODTENDER)} sandbox`;
const HANDED_DOWN = 'cat /sys/fs/cgroup/cgroup.subtree_control';
/** Debian's packages are those of the host's own apt. */
const canEmulate = process.platform === 'linux' && process.arch === 'x64' && existsSync('/etc/debian_version');

describe.skipIf(!process.env.CI && !canEmulate)('on cgroup v2', { timeout }, () => {
  let workDir, machine;

  async function succeeds(script) {
    const { code, output } = await machine.sh(script, timeout - 60_000);
    expect(code, output).toBe(0);
    return output.trim();
  }

  beforeAll(async () => {
    workDir = openWorkDir(mkdtempSync(join(tmpdir(), 'podtender-vm-')), console.error);
    const needed = [...CONTROL_PLANE_PROGRAMS, ...NODE_PROGRAMS, ...DISK_PROGRAMS, 'nats-server'];
    machine = await bootVirtualMachine(workDir, needed);
  }, timeout);

  afterAll(async () => {
    await workDir.processes.close();
    rmSync(workDir.dir, { recursive: true, force: true });
  }, timeout);

  describe('under a systemd that does not hand down the cpu controller', () => {
    const inSandbox = (script) =>
      succeeds(`. /tmp/box/env
        demo=$(kubectl get jobs -A --field-selector=metadata.name=fuse-job -o 'jsonpath={.items[0].metadata.namespace}')
        k() { kubectl --namespace "$demo" "$@"; }
        ${script}`);

    // `npm start` builds, and then runs the same in the foreground.
    test('the sandbox starts with every service, and the FUSE example completes', async () => {
      expect(await succeeds(`stat -fc %T /sys/fs/cgroup; ls /sys/class/net; ${HANDED_DOWN}`)).toBe(
        'cgroup2fs\nlo\nmemory pids',
      );
      const shown = await succeeds(`${SANDBOX} up --dir /tmp/box --examples`);
      expect(shown).toMatch(/a pod has run on it[^]*stuck:[^]* 1\/2 +NotReady[^]*completed:[^]* 0\/2 +Completed/);
      expect(await inSandbox('k logs job/fuse-job -c app')).toBe('read through FUSE');
    });

    test("the example's second release starts only after its migration", async () => {
      const list = async (what) => JSON.parse(await inSandbox(`k get ${what} -o json`)).items;
      const events = (await list('events --field-selector=involvedObject.kind=Job')).filter(
        ({ involvedObject }) => involvedObject.name !== 'fuse-job',
      );
      const timesOf = (reason) =>
        events.filter((each) => each.reason === reason).map((each) => Date.parse(each.firstTimestamp));
      expect(timesOf('Completed'), 'one Job for each release').toHaveLength(2);
      // The example's migration sleeps for 4 s.
      const earliestEnd = Math.max(...timesOf('SuccessfulCreate')) + 4000;
      const serving = (await list('pods -l app=web')).filter(({ metadata }) => !metadata.deletionTimestamp);
      expect(serving).toHaveLength(2);
      // A pod that is made after the migration gets no waiter.
      const waiters = serving.flatMap(({ status }) => status.initContainerStatuses ?? []);
      expect(waiters.map(({ state }) => state.terminated.exitCode)).toContain(0);
      for (const { metadata, status } of serving) {
        expect(metadata.annotations['podtender.io/release-id']).toBe('2');
        expect(Date.parse(status.containerStatuses[0].state.running.startedAt)).toBeGreaterThanOrEqual(earliestEnd);
      }
    });

    test('an ext4 grows while a pod has it mounted', async () => {
      const container = {
        name: 'app',
        image: DEMO_IMAGE,
        command: ['sh', '-c', 'exec 3>>/data/open; while sleep 1; do echo line >&3; done'],
        volumeMounts: [{ name: 'data', mountPath: '/data' }],
      };
      const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: 'example-disk' } }];
      const spec = { restartPolicy: 'Never', containers: [container], volumes };
      const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'writer' }, spec };
      // On a slow machine kubectl may log that it discards a WebSocket's first, empty message.
      const measure = `2>/dev/null k exec writer -- sh -c 'grep " /data " /proc/mounts | cut -d" " -f3; echo $(($(stat -fc "%b * %S" /data)))'`;
      const typeAndGib = (output) =>
        output.split('\n').map((line, index) => (index ? Math.round(line / 2 ** 30) : line));

      const before = await inSandbox(`echo ${shellQuote(JSON.stringify(pod))} | k create -f - >/dev/null
        k wait pod/writer --for=condition=Ready --timeout=15m >/dev/null; ${measure}`);
      expect(typeAndGib(before)).toEqual(['ext4', 1]);
      // The kubelet looks at a pod's volumes once a minute, and whenever the pod changes.
      const after = await inSandbox(`{
        k patch pvc example-disk -p '{"spec":{"resources":{"requests":{"storage":"2Gi"}}}}'
        for try in $(seq 60); do
          if k wait pvc/example-disk --for=jsonpath={.status.capacity.storage}=2Gi --timeout=15s; then break; fi
          k label pod writer --overwrite try=$try
        done
        } >/dev/null 2>&1; ${measure}`);
      expect(typeAndGib(after)).toEqual(['ext4', 2]);
      expect(
        await inSandbox("k get pod writer -o 'jsonpath={.status.phase} '; k exec writer -- cat /data/log"),
      ).toMatch(/^Running written at/);
    });

    test('it leaves no cgroup or loop device', async () => {
      const traces = 'ls /sys/fs/cgroup | grep podtender || true; losetup --list --noheadings';
      expect(await succeeds(traces)).toMatch(/podtender-\w+\.scope\n\/dev\/loop/);
      await succeeds(`${SANDBOX} down --dir /tmp/box`);
      await eventually('every trace to go', async () => expect(await succeeds(traces)).toBe('') && true);
    });
  });

  test('in a container it says how to hand the controllers down, and with that done its node runs a pod', async () => {
    const inside = `umount /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup; mount -t tmpfs none /run
      up() { ${SANDBOX} up --dir /tmp/contained --node --services none; }
      if up 2>/tmp/refusal; then exit 1; fi
      cat /tmp/refusal
      sh -c "$(sed -n 's/.*run \`\\(.*\\)\`$/\\1/p' /tmp/refusal)"
      up
      ${SANDBOX} down --dir /tmp/contained
      echo left: $(ls /sys/fs/cgroup | grep podtender).`;
    const container = 'systemd-run --quiet --scope -p Delegate=yes unshare --cgroup --mount';
    expect(await succeeds(`${container} sh -ec ${shellQuote(inside)}`)).toMatch(
      /does not hand down the controllers cpu, memory, pids[^]*a pod has run on it[^]*left: \.$/,
    );
  });
});
