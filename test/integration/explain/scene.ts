import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { dirname } from 'node:path';
import { sleep } from '@podtender/async';
import { explainTarget, isNamespaced, kindOf } from '@podtender/diagnosis';
import { ApiReader } from '@podtender/diagnosis/api-reader';
import { pathOf, unless } from '@podtender/kube';
import { Programs } from '@podtender/programs';
import { apply } from '@podtender/sandbox';
import { resolveRules } from '@podtender/sidecars';
import { cluster } from '../../support/fixtures.ts';
import { kubectl, scratchFile, succeeds } from '../../support/helm.ts';
import { cleanEnvironment, eventually, execute, podtender, PODTENDER } from '../../support/test-env.ts';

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

/** Starts `podtender wait`. `says` waits for a line, and `ended` for its end. Later flags win. */
export function wait(testEnv, ...args) {
  const flags = ['-n', testEnv.namespace, '--own-namespace', testEnv.ownNamespace, '--kubeconfig', cluster.kubeconfig];
  const child = spawn(process.execPath, [PODTENDER, 'wait', '--timeout=2m', '--stable-for=1s', ...flags, ...args], {
    env: { ...cleanEnvironment(), PATH: `${dirname(new Programs().path('kubectl'))}:${process.env.PATH}` },
    signal: testEnv.signal,
  });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
  const ended = once(child, 'close').then(([code]) => ({ code, output }));
  return {
    ended,
    stdin: child.stdin,
    says: (words) =>
      eventually(`wait to say ${words}`, () => output.includes(words) || Promise.reject(new Error(output))),
  };
}

/** Applies manifests in the test's namespace until the test ends, and gives a file that holds them. */
export async function applied(testEnv, ...objects) {
  const file = scratchFile({ apiVersion: 'v1', kind: 'List', items: objects });
  await succeeds(kubectl('apply', '-n', testEnv.namespace, '-f', file));
  testEnv.afterwards(() => kubectl('delete', '-n', testEnv.namespace, '-f', file, '--wait=false'));
  return file;
}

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

/** Polls in this process, which is cheap, until the object has this cause. Then it gives what the command prints. */
export async function explainedAs(testEnv, target, cause, { holds = () => true, timeoutMs } = {}) {
  const [kind, name] = target.split('/');
  const namespace = isNamespaced(kindOf(kind)) ? testEnv.namespace : undefined;
  const installed = {
    policy: { rules: resolveRules() },
    whyIdle: async () => undefined,
    leaseOf: async () => undefined,
  };
  const look = async () => {
    await sleep(300);
    const sources = {
      reader: new ApiReader(testEnv.kube, namespace, testEnv.signal),
      podtender: installed,
      now: Date.now(),
      quotesOutput: true,
    };
    const { findings } = (await explainTarget({ kind: kindOf(kind), name, namespace }, sources)).explanation;
    if (cause === undefined ? findings.length === 0 : findings.some((each) => each.cause === cause && holds(each)))
      return true;
    throw new Error(JSON.stringify(findings));
  };
  await eventually(`${target} to be ${cause ?? 'well'}`, look, timeoutMs);
  return cause && (await explain(testEnv, target)).stdout;
}

export const untilWell = (testEnv, target, timeoutMs) => explainedAs(testEnv, target, undefined, { timeoutMs });

/** Runs the first command of an answer, as a user would paste it. */
export function paste(answer, kubeconfig = cluster.kubeconfig) {
  const [, command] = /^(?:Next:)? +(kubectl .*)/m.exec(answer);
  const env = { ...new Programs().environment(), KUBECONFIG: kubeconfig, HOME: cluster.dir };
  return succeeds(execute('sh', ['-c', command], { env }));
}

export const untilGone = (testEnv, path) =>
  eventually(`${path} to go`, async () => !(await unless(testEnv.api('GET', path), 404)));

/** Creates or changes a workload, which is deleted when the test ends. */
export async function workload(testEnv, kind, name, containers, { spec, ...pod } = {}) {
  const isBatch = kind.endsWith('Job');
  const template = {
    metadata: { labels: { app: name } },
    spec: { containers, terminationGracePeriodSeconds: 1, ...(isBatch && { restartPolicy: 'Never' }), ...pod },
  };
  const selector = kind === 'ReplicationController' ? { app: name } : { matchLabels: { app: name } };
  const own = { CronJob: { schedule: '* * * * *', jobTemplate: { spec: { template } } }, Job: { template } }[kind] ?? {
    selector,
    template,
  };
  const apiVersion = isBatch ? 'batch/v1' : kind === 'ReplicationController' ? 'v1' : 'apps/v1';
  await apply(testEnv.kube, {
    apiVersion,
    kind,
    metadata: { name, namespace: testEnv.namespace, labels: { app: name } },
    spec: { ...own, ...spec },
  });
  const path = pathOf({ apiVersion, plural: `${kind.toLowerCase()}s` }, testEnv.namespace, name);
  testEnv.afterwards(() => unless(testEnv.api('DELETE', `${path}?propagationPolicy=Background`), 404));
  return path;
}
