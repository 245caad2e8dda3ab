import { DEMO_IMAGE } from '@podtender/manifests';
import { eventually } from './test-env.ts';

export const FLUID_LABELS = {
  'fluid.io/managed-by': 'fluid',
  'done.sidecar.fluid.io/inject': 'true',
  'serverless.fluid.io/inject': 'true',
};

export function container(name, script, more = {}) {
  return { name, image: DEMO_IMAGE, command: ['sh', '-c', script], ...more };
}

/** A stand-in that runs until /tmp/stop appears. Its preStop command is `stop`. */
export function sidecar(name = 'fluid-fuse-0', stop = 'touch /tmp/stop', more = {}) {
  const lifecycle = { preStop: { exec: { command: ['sh', '-c', stop] } } };
  return container(name, 'until [ -e /tmp/stop ]; do sleep 0.2; done', { lifecycle, ...more });
}

/** A real FUSE mount at `mountPoint`, which ends when it is unmounted. */
export function bindfs(mountPoint, more = {}) {
  const script = `mkdir -p /source ${mountPoint} && exec bindfs -f /source ${mountPoint}`;
  return container('fluid-fuse-0', script, { securityContext: { privileged: true }, ...more });
}

export const app = (script = 'true', more = {}) => container('app', script, more);

export function runPod(testEnv, name, containers = [sidecar(), app()], { labels, annotations, ...spec } = {}) {
  return testEnv.api('POST', testEnv.pods, {
    metadata: { name, labels: { ...FLUID_LABELS, ...labels }, annotations },
    spec: {
      restartPolicy: 'Never',
      terminationGracePeriodSeconds: 1,
      automountServiceAccountToken: false,
      containers,
      ...spec,
    },
  });
}

export function untilPod(testEnv, name, what, holds) {
  return eventually(`${name}: ${what}`, async () => {
    const pod = await testEnv.getPod(name);
    if (holds(pod)) return pod;
    throw new Error(JSON.stringify(pod.status));
  });
}

export const statusOf = (pod, name) => pod.status.containerStatuses?.find((status) => status.name === name);
export const untilPhase = (testEnv, name, phase) => untilPod(testEnv, name, phase, (pod) => pod.status.phase === phase);

/** Waits until the application has ended and the first sidecar runs. */
export function untilHung(testEnv, name) {
  return untilPod(
    testEnv,
    name,
    'hung',
    (pod) => statusOf(pod, 'app')?.state.terminated && statusOf(pod, 'fluid-fuse-0').state.running,
  );
}

export const execsIn = (testEnv, name) =>
  testEnv.proxy.of('exec').filter(({ path }) => path.includes(`/pods/${name}/`));

export async function startBoth(testEnv, settings) {
  const [, unmounter] = await Promise.all([testEnv.start('watcher'), testEnv.start('sidecar-unmounter', settings)]);
  await unmounter.ready();
  return unmounter;
}

export async function stopLeases(testEnv) {
  const path = `/apis/coordination.k8s.io/v1/namespaces/${testEnv.ownNamespace}/leases?labelSelector=podtender.io/sidecar-of`;
  return (await testEnv.api('GET', path)).items;
}

/** Runs a pod that must be finished, so that a test knows the unmounter has seen all that came before. */
export async function finishAnother(testEnv) {
  await runPod(testEnv, 'witness');
  await untilPhase(testEnv, 'witness', 'Succeeded');
}
