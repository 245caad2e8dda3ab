import { cluster } from '../../support/fixtures.ts';
import { podtender } from '../../support/test-env.ts';

export const ago = (minutes) => new Date(Date.now() - minutes * 60_000).toISOString();
export const running = { running: {} };
export const ended = (minutes, exitCode = 0) => ({ terminated: { exitCode, finishedAt: ago(minutes) } });

/** Other tests install releases into the same cluster, so each test says where its own would be. */
function inLab(testEnv, args, env) {
  return podtender(['-n', testEnv.namespace, '--own-namespace', testEnv.ownNamespace, 'explain', ...args], env);
}

/** With a kubeconfig and no bus, as a newcomer runs it. */
export const explain = (testEnv, ...args) => inLab(testEnv, args, { KUBECONFIG: cluster.kubeconfig });
export const explainWithBus = (testEnv, ...args) => inLab(testEnv, args, testEnv.userEnvironment);

export async function answer(testEnv, ...args) {
  const { stdout, stderr } = await explain(testEnv, ...args, '-o', 'json');
  if (!stdout) throw new Error(stderr);
  return JSON.parse(stdout);
}

/** A node that only exists, and that no scheduler uses. */
export async function addNode(testEnv, name, status) {
  const metadata = { name: `${testEnv.namespace}.${name}` };
  await testEnv.api('POST', '/api/v1/nodes', { metadata, spec: { unschedulable: true } });
  testEnv.afterwards(() => testEnv.api('DELETE', `/api/v1/nodes/${metadata.name}`));
  if (status) await testEnv.api('PATCH', `/api/v1/nodes/${metadata.name}/status`, { status });
  return metadata.name;
}

/** A pod in the state that a kubelet would report: `states` gives each container's. */
export async function podIn(testEnv, name, states, { phase = 'Running', each, labels, annotations, ...spec } = {}) {
  const containers = Object.keys(states).map((container) => ({ name: container, image: 'app:1', ...each }));
  await testEnv.createPod(name, { labels, annotations, spec: { restartPolicy: 'Never', containers, ...spec } });
  const containerStatuses = Object.entries(states).map(([container, state]) => ({
    ...{ name: container, state, image: 'app:1', imageID: '', restartCount: 0 },
    ready: state === running,
  }));
  return testEnv.setStatus(name, { phase, containerStatuses });
}

export const causes = ({ findings }) => findings.map(({ cause }) => cause);
