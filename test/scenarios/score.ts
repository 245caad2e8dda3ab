// Runs every scenario on the real node at once, and asks `explain` about each.
import { once } from 'node:events';
import http from 'node:http';
import { sleep } from '@podtender/async';
import { Programs } from '@podtender/programs';
import { apply, freePort, reachHost } from '@podtender/sandbox';

import { startRegistry } from '../support/registry.ts';
import { eventually, execute, podtender } from '../support/test-env.ts';
import { FAULTS } from './faults.ts';
import { HEALTHY } from './healthy.ts';

/** Longer than `explain` lets any ordinary step take. */
const AGE_MS = 180_000;
const CLUSTER_WIDE = /^(StorageClass|ValidatingWebhookConfiguration)$/;

async function startRegistries(testEnv) {
  const [open, closed] = [
    await startRegistry(testEnv.workDir),
    await startRegistry(testEnv.workDir, { withLogin: true }),
  ];
  const limiter = http.createServer((_, response) => response.writeHead(429).end());
  await once(limiter.listen(await freePort(), '127.0.0.1'), 'listening');
  testEnv.afterwards(() => limiter.close());
  const ports = { open: open.port, closed: closed.port, busy: limiter.address().port };
  for (const port of Object.values(ports)) {
    const forwarder = await reachHost(testEnv.workDir.processes, testEnv.cluster.dir, port);
    testEnv.afterwards(() => forwarder.close());
  }
  return Object.fromEntries(Object.entries(ports).map(([name, port]) => [name, `127.0.0.1:${port}`]));
}

async function start(testEnv, { name, objects, labels }, registries) {
  const namespace = await testEnv.addNamespace(`${testEnv.namespace}-${name}`);
  if (labels) await testEnv.api('PATCH', `/api/v1/namespaces/${namespace}`, { metadata: { labels } });
  const manifests = objects(namespace, registries);
  const file = testEnv.workDir.write(`${name}.json`, { apiVersion: 'v1', kind: 'List', items: manifests });
  const env = { KUBECONFIG: testEnv.cluster.kubeconfig, HOME: testEnv.cluster.dir };
  const removal = ['delete', '-n', namespace, '-f', file, '--wait=false'];
  testEnv.afterwards(() => execute(new Programs().path('kubectl'), removal, { env }));
  for (const manifest of manifests) {
    const isRule = CLUSTER_WIDE.test(manifest.kind);
    await apply(testEnv.kube, isRule ? manifest : { ...manifest, metadata: { ...manifest.metadata, namespace } });
    // Admission learns of these from a watch.
    if (isRule || /^(ResourceQuota|LimitRange)$/.test(manifest.kind)) await sleep(1500);
  }
  const explain = (...args) =>
    podtender(['explain', '-n', namespace, '--own-namespace', testEnv.ownNamespace, ...args], {
      KUBECONFIG: testEnv.cluster.kubeconfig,
    });
  return { explain, file };
}

/** These say that it is not known why, and blame nothing. */
const UNDECIDED = new Set(['starting', 'unscheduled', 'pods-missing', 'job-uncounted']);

async function judgeFault({ name, target, cause, says }, { explain }) {
  const { stdout, stderr } = await explain('-o', 'json', target);
  const answer = JSON.parse(stdout || JSON.stringify({ findings: [], error: stderr }));
  const [line] = (await explain(target)).stdout.split('\n');
  const found = answer.cause;
  if (found === cause && says.test(line)) return { name, result: 'named', line };
  if (answer.findings.length === 0) return { name, result: 'missed', line: answer.error ?? line };
  const isOnTheWay = UNDECIDED.has(found) || answer.findings.some((each) => each.cause === cause);
  return { name, result: isOnTheWay ? 'vague' : 'wrong', line: `${found}: ${line}` };
}

async function judgeHealthy(name, { explain, file }) {
  const answers = [await explain('--exit-code'), await explain('--exit-code', '-f', file)];
  const alarm = answers.find(({ code }) => code !== 0);
  return { name, result: alarm ? 'false alarm' : 'quiet', line: alarm ? alarm.stdout + alarm.stderr : '' };
}

export async function scoreScenarios(testEnv) {
  const registries = await startRegistries(testEnv);
  const scenarios = [...FAULTS, ...Object.entries(HEALTHY).map(([name, objects]) => ({ name, objects }))];
  const started = [];
  for (const scenario of scenarios) {
    started.push({ scenario, at: Date.now(), ...(await start(testEnv, scenario, registries)) });
    // A node that is handed all the pods at once would start some so late that they are stuck indeed.
    await eventually('the node to keep up', async () => {
      const { items } = await testEnv.api('GET', '/api/v1/pods?fieldSelector=status.phase=Pending&resourceVersion=0');
      const isCreating = ({ status }) => status.containerStatuses?.[0].state.waiting?.reason === 'ContainerCreating';
      return items.filter(isCreating).length < 12;
    });
  }
  const results = [];
  for (const { scenario, at, ...scene } of started) {
    await sleep(Math.max(0, at + AGE_MS - Date.now()));
    results.push(await (scenario.cause ? judgeFault(scenario, scene) : judgeHealthy(scenario.name, scene)));
  }
  return { faults: results.slice(0, FAULTS.length), healthy: results.slice(FAULTS.length) };
}
