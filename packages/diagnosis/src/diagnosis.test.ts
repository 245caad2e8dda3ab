// Inputs that the sandbox's node cannot make, or makes only slowly. The reader gives the objects as they are written here.
import { parseSelector } from '@podtender/kube';
import { resolveRules } from '@podtender/sidecars';
import { expect, test } from 'vitest';
import { dueAt } from './cron-jobs.ts';
import { explainTarget, findStuck, incidentsOf, judge, judgeRemoved, withOwners } from './index.ts';
import { eventSchema, isAbout, podSchema } from './objects.ts';

const NOW = Date.parse('2026-06-01T12:00:00Z');
const ago = (minutes) => new Date(NOW - minutes * 60_000).toISOString().replace('.000', '');
const named = (name, more) => ({ name, uid: name, namespace: 'shop', creationTimestamp: ago(60), ...more });
const owned = (kind, name, more) => ({ ownerReferences: [{ kind, name, uid: name, controller: true }], ...more });
const running = (minutes) => ({ running: { startedAt: ago(minutes) } });
const ended = (exitCode, from, to) => ({ terminated: { exitCode, startedAt: ago(from), finishedAt: ago(to) } });

function pod(name, states, { metadata, spec, status, container } = {}) {
  const containerStatuses = Object.entries(states).map(([each, state]) => ({ name: each, ...state }));
  const conditions = [
    {
      type: 'Ready',
      status: containerStatuses.every(({ ready }) => ready) ? 'True' : 'False',
      lastTransitionTime: ago(10),
    },
  ];
  const containers = Object.keys(states).map((each) => ({ name: each, ...container }));
  return {
    metadata: named(name, metadata),
    spec: { nodeName: 'n', containers, ...spec },
    status: { phase: 'Running', conditions, containerStatuses, ...status },
  };
}

function sourcesOf(objects, events = []) {
  const parsed = events.map(([uid, reason, message, container], index) =>
    eventSchema.parse({
      metadata: { creationTimestamp: ago(1), resourceVersion: `${index}` },
      involvedObject: { uid, fieldPath: `{${container}}` },
      reason,
      message,
    }),
  );
  const list = async ({ plural }, schema, { keep = () => true, skip = () => false, labelSelector = '' }) =>
    (objects[plural] ?? [])
      .filter((each) => !skip(each) && parseSelector(labelSelector)(each.metadata.labels))
      .map((each) => schema.parse(each))
      .filter(keep);
  const get = async ({ plural }, schema, { name }) => {
    const found = objects[plural]?.find(({ metadata }) => metadata.name === name);
    return found && schema.parse(found);
  };
  const warnings = async ({ uid }, reasons, container) =>
    parsed.filter(
      (event) => event.uid === uid && reasons.test(event.reason) && (!container || isAbout(event, container)),
    );
  const reader = {
    ...{ namespace: 'shop', list, listIfAllowed: list, get, require: get },
    events: async ({ uid }) => parsed.filter((event) => event.uid === uid),
    warnings,
    warning: async (...args) => (await warnings(...args)).at(-1),
    allWarnings: async (reasons) => parsed.filter(({ reason }) => reasons.test(reason)),
    attempt: (_, read) => read(),
    log: async ({ pod: name }) => objects.logs?.[name],
    podsWithClaims: () => list({ plural: 'pods' }, podSchema, {}),
  };
  return {
    reader,
    podtender: { policy: { rules: resolveRules() }, whyIdle: async () => undefined },
    now: NOW,
    quotesOutput: false,
  };
}

const incidentsIn = async (stuck, sources) => incidentsOf(await withOwners(stuck, sources), NOW);
const listedIn = async (...given) =>
  (await findStuck(sourcesOf(...given))).items.map(
    ({ name, findings }) => `${name} ${findings.map(({ cause }) => cause).join()}`,
  );
const pulling = { app: { state: { waiting: { reason: 'ContainerCreating' } } } };
const justScheduled = {
  phase: 'Pending',
  conditions: [{ type: 'PodScheduled', status: 'True', lastTransitionTime: ago(1) }],
};

test.for([
  [
    'within its startup probe',
    pod('p', { app: { state: running(10) } }, { container: { startupProbe: { failureThreshold: 180 } } }),
  ],
  [
    'that has just got a node, after a mount that failed once',
    pod('p', pulling, { status: justScheduled }),
    [
      ['p', 'FailedMount', 'no cache'],
      ['p', 'Pulling', ''],
    ],
  ],
  [
    'that Kueue holds',
    pod('p', pulling, {
      spec: { nodeName: undefined, schedulingGates: [{ name: 'kueue.x-k8s.io/admission' }] },
      status: { phase: 'Pending' },
    }),
  ],
  [
    'of Tekton, at its second step',
    pod(
      'p',
      { 'step-a': { state: ended(0, 20, 10) }, 'step-b': { state: running(20), ready: true } },
      { metadata: { labels: { 'tekton.dev/taskRun': 'r' } }, spec: { restartPolicy: 'Never' } },
    ),
  ],
  [
    'that crashed at its start, and has run well since',
    pod('p', { app: { state: running(5), ready: true, restartCount: 4, lastState: ended(1, 6.1, 6) } }),
  ],
])('a pod %s is not listed', async ([, healthy, events]) => {
  expect(await listedIn({ pods: [healthy] }, events)).toEqual([]);
});

test('a pod that crashes every minute is listed while it is ready', async () => {
  const crashing = pod('p', {
    app: { state: running(0.5), ready: true, restartCount: 12, lastState: ended(1, 6.5, 5.5) },
  });
  expect((await findStuck(sourcesOf({ pods: [crashing] }))).items).toMatchObject([
    { since: ago(60), findings: [{ cause: 'crash-loop' }] },
  ]);
});

test('a native sidecar that has started is not taken for what the pod waits for', async () => {
  const initContainerStatuses = [{ name: 'proxy', state: running(9), started: true }];
  const waiting = pod('p', pulling, {
    spec: { initContainers: [{ name: 'proxy', restartPolicy: 'Always' }] },
    status: { phase: 'Pending', initContainerStatuses },
  });
  const { explanation } = await explainTarget({ kind: 'pod', name: 'p' }, sourcesOf({ pods: [waiting] }));
  expect(explanation.findings[0].why).toBe('Node n has not started its containers yet.');
});

test("an incident quotes neither an exec probe's output nor a hook's", async () => {
  const probed = pod(
    'probed',
    { app: { state: running(10) } },
    { container: { readinessProbe: { exec: { command: ['check', '--password=hunter2'] } } } },
  );
  const hooked = pod('hooked', { app: { state: { waiting: { reason: 'PostStartHookError', message: 'hunter2' } } } });
  const sources = sourcesOf({ pods: [probed, hooked] }, [
    ['probed', 'Unhealthy', 'Readiness probe failed: hunter2', 'app'],
  ]);
  const incidents = await incidentsIn(await findStuck(sources), sources);
  expect([incidents.length, JSON.stringify(incidents).includes('hunter2')]).toEqual([2, false]);
});

test('a Job that gets only some of its pods is listed, with a quota that would fit the rest', async () => {
  const job = { metadata: named('train'), spec: { parallelism: 8, completions: 8 }, status: { active: 6 } };
  const quota = { metadata: named('gpus'), spec: { hard: { pods: '6' } }, status: { used: { pods: '6' } } };
  const sources = sourcesOf({ jobs: [job], resourcequotas: [quota] }, [
    ['train', 'FailedCreate', 'exceeded quota: gpus, requested: pods=1, used: pods=6, limited: pods=6'],
  ]);
  expect((await findStuck(sources)).items[0].findings[0].next[1]).toContain('{"hard":{"pods":"8"}}');
});

test('a Job that failed long ago is listed, and is no incident', async () => {
  const failed = (name, minutes) => ({
    metadata: named(name),
    status: { conditions: [{ type: 'Failed', status: 'True', lastTransitionTime: ago(minutes) }] },
  });
  const sources = sourcesOf({ jobs: [failed('old', 400), failed('new', 5)] });
  const stuck = await findStuck(sources);
  expect([stuck.items.length, (await incidentsIn(stuck, sources)).map(({ name }) => name)]).toEqual([2, ['new']]);
});

test.for([
  ['an image that is invalid', { state: { waiting: { reason: 'InvalidImageName' } } }, ['outdated-pod'], 'failed'],
  ['a slow start', { state: running(10) }, ['outdated-pod', 'not-ready'], 'waiting'],
])("a StatefulSet's old pod with %s", async ([, app, causes, outcome]) => {
  const set = { metadata: named('db'), spec: { template: {} }, status: { replicas: 1, updateRevision: 'new' } };
  const old = pod(
    'db-0',
    { app },
    { metadata: owned('StatefulSet', 'db', { labels: { 'controller-revision-hash': 'old' } }) },
  );
  const verdict = await judge(
    { kind: 'statefulset', name: 'db' },
    { until: 'rollout' },
    sourcesOf({ statefulsets: [set], pods: [old] }),
  );
  expect([verdict.explanation.findings.map(({ cause }) => cause), verdict.outcome]).toEqual([causes, outcome]);
});

test("restarts from long ago do not make today's one crash final", async () => {
  const once = pod(
    'p',
    { app: { state: ended(1, 2, 0), restartCount: 3 } },
    { metadata: { creationTimestamp: ago(20_000) } },
  );
  expect((await judge({ kind: 'pod', name: 'p' }, { until: 'rollout' }, sourcesOf({ pods: [once] }))).outcome).toBe(
    'waiting',
  );
});

test.for([
  ['Completed', 'done'],
  ['BackoffLimitExceeded', 'failed'],
  ['SuccessfulCreate', undefined],
])('a Job that is gone after the Event %s is %s', async ([reason, outcome]) => {
  const earlier = { outcome: 'waiting', explanation: { kind: 'job', ...named('etl') } };
  expect((await judgeRemoved(earlier, undefined, sourcesOf({}, [['etl', reason, '']])))?.outcome).toBe(outcome);
});

test.for([
  [{ schedule: '0/5 * * * *' }, '2026-06-01T11:05:00Z'],
  [{ schedule: '0 11 ? * MON-FRI' }, '2026-06-02T11:00:00Z'],
  [{ schedule: '@every 90m' }, '2026-06-01T12:30:00Z'],
  [{ schedule: '@hourly' }, '2026-06-01T12:00:00Z'],
  [{ schedule: '0 13 * * *', timeZone: 'Europe/Berlin' }, '2026-06-02T11:00:00Z'],
  [{ schedule: '0 13 * * *' }, undefined],
])('a CronJob with %j that last ran at 11:00 UTC is due at %s', ([spec, due]) => {
  expect(dueAt({ metadata: named('c'), spec, status: { lastScheduleTime: ago(60) } })).toBe(
    Date.parse(due) || Infinity,
  );
});

const explained = async (kind, name, ...given) =>
  (await explainTarget({ kind, name, namespace: 'shop' }, { ...sourcesOf(...given), quotesOutput: true })).explanation;
const PENDING = { phase: 'Pending' };

test.for([
  ['the clocks skip its time', '30 2 * * *', '2026-03-28T01:30:00Z', '2026-03-30T00:30:00Z'],
  ['the clocks repeat its time', '30 2 * * *', '2026-10-25T00:30:00Z', '2026-10-25T01:30:00Z'],
  ['its time has been repeated', '30 2 * * *', '2026-10-25T01:30:00Z', '2026-10-26T01:30:00Z'],
  ['it runs hourly through the repeated hour', '0 * * * *', '2026-10-25T00:00:00Z', '2026-10-25T01:00:00Z'],
  ['its next run is after the clocks change', '0 12 1 1,7 *', '2026-01-01T11:00:00Z', '2026-07-01T10:00:00Z'],
  ['its day of the month is */1, which is a star', '0 12 */1 * MON', '2026-06-01T10:00:00Z', '2026-06-08T10:00:00Z'],
  ['its day of the week is */1', '0 12 15 * */1', '2026-06-15T10:00:00Z', '2026-07-15T10:00:00Z'],
  ['its day of the month is */2, which is none', '0 12 */2 * TUE', '2026-06-01T10:00:00Z', '2026-06-02T10:00:00Z'],
])('a CronJob in Berlin is due as Kubernetes has it when %s', ([, schedule, lastScheduleTime, due]) => {
  const cronJob = { metadata: named('c'), spec: { schedule, timeZone: 'Europe/Berlin' }, status: { lastScheduleTime } };
  expect(new Date(dueAt(cronJob))).toEqual(new Date(due));
});

test.for([
  [10, ['container-waiting']],
  [11, ['outdated-pod']],
])("a StatefulSet's partition counts from its first ordinal, for the pod %s", async ([ordinal, causes]) => {
  const spec = { ordinals: { start: 10 }, updateStrategy: { rollingUpdate: { partition: 1 } } };
  const set = { metadata: named('db'), spec, status: { replicas: 1, updateRevision: 'new' } };
  const metadata = owned('StatefulSet', 'db', { labels: { 'controller-revision-hash': 'old' } });
  const old = pod(`db-${ordinal}`, { app: { state: { waiting: { reason: 'InvalidImageName' } } } }, { metadata });
  const { findings } = await explained('statefulset', 'db', { statefulsets: [set], pods: [old] });
  expect(findings.map(({ cause }) => cause)).toEqual(causes);
});

test.for(['Multi-Attach error', 'Waiting for detach'])('"%s" leads to the pod that has the volume', async (words) => {
  const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }];
  const claim = { metadata: named('data'), spec: { volumeName: 'pv' }, status: { phase: 'Bound' } };
  const pods = [
    pod('new', pulling, { spec: { volumes }, status: PENDING }),
    pod('old', { app: { state: running(9), ready: true } }, { spec: { volumes, nodeName: 'm' } }),
  ];
  const events = [['new', 'FailedAttachVolume', `${words} for volume "pv" Volume is already used by pod(s) old`]];
  expect((await explained('pod', 'new', { pods, persistentvolumeclaims: [claim] }, events)).findings).toMatchObject([
    { cause: 'volume-attached', why: expect.stringContaining('node m, for pod old') },
  ]);
});

test.for([
  ['shop:1', 'unexpected status code https://r.example/v2/shop/manifests/1: 429 Too Many Requests', 'a rate limit'],
  ['shop:1', 'toomanyrequests: You have reached your unauthenticated pull rate limit', 'a rate limit'],
  ['shop:v403', 'failed to resolve reference "r.example/shop:v403": r.example/shop:v403: not found', 'no such image'],
  ['forbidden-fruit:1', 'r.example/forbidden-fruit:1: not found', 'no such image'],
  [
    'shop:1',
    'unexpected status from HEAD request to https://r.example/v2/shop/manifests/1: 403 Forbidden',
    'credentials',
  ],
  ['shop:1', 'pull access denied, repository does not exist or may require authorization', 'credentials'],
  [
    'auth-401:1',
    'Head "https://r.example/v2/auth-401/manifests/1": dial tcp 10.0.0.1:443: i/o timeout',
    'cannot reach',
  ],
  ['shop:1', 'failed to authorize: failed to fetch token: dial tcp: lookup auth.example: no such host', 'cannot reach'],
  ['shop:1', 'tls: failed to verify certificate: x509: certificate signed by unknown authority', 'trusted'],
])('a pull of %s that is answered "%s" is told as %s', async ([image, message, words]) => {
  const state = { waiting: { reason: 'ErrImagePull', message } };
  const failing = pod('p', { app: { state } }, { container: { image: `r.example/${image}` }, status: PENDING });
  expect((await explained('pod', 'p', { pods: [failing] })).findings[0].summary).toContain(words);
});

const POOLS = [
  { metadata: named('control'), spec: { taints: [{ key: 'control-plane', effect: 'NoSchedule' }] } },
  {
    metadata: named('gpu', { labels: { pool: 'gpu' } }),
    spec: { taints: [{ key: 'gpu', value: 'a100', effect: 'NoSchedule' }] },
  },
  { metadata: named('web', { labels: { pool: 'web' } }), spec: {} },
];
const TAINTS = '2 node(s) had untolerated taint(s)';
const ELSEWHERE = "1 node(s) didn't match Pod's node affinity/selector";

test.for([
  [
    'web',
    `1 Insufficient cpu, ${TAINTS}`,
    /^Unschedulable: on the nodes that it can use, 1 Insufficient cpu/,
    /^It asks for/,
  ],
  ['wbe', `${ELSEWHERE}, ${TAINTS}`, /^Unschedulable: no node matches/, /^No node has the labels .*pool=wbe/],
  [
    'gpu',
    `${ELSEWHERE}, ${TAINTS}`,
    /^Unschedulable: the 1 node that it selects had .*gpu: a100/,
    /^Give it a toleration/,
  ],
])(
  'a pod for the pool %s gets the reason that holds on the nodes that it selects',
  async ([pool, counts, why, next]) => {
    const message = `0/3 nodes are available: ${counts}. preemption: 0/3 nodes are available: 3 Preemption is not helpful.`;
    const conditions = [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message }];
    const spec = { nodeName: undefined, nodeSelector: { pool } };
    const waiting = pod('p', pulling, { spec, status: { ...PENDING, conditions, containerStatuses: [] } });
    expect((await explained('pod', 'p', { pods: [waiting], nodes: POOLS })).findings).toMatchObject([
      { why: expect.stringMatching(why), next: [expect.stringMatching(next)] },
    ]);
  },
);

test('a pod whose disk has failed is listed although it is ready, and one whose disk has resumed is not', async () => {
  const spec = { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }] };
  const pods = ['failed', 'resumed'].map((name) => pod(name, { app: { state: running(9), ready: true } }, { spec }));
  const events = [
    ['failed', 'VolumeFailed', 'All I/O to the disk a/b fails: its lease is lost. Delete the pod to mount it again'],
    ['resumed', 'VolumeStalled', 'I/O to the disk a/c is waiting: Azure answers 503'],
    ['resumed', 'VolumeResumed', 'I/O to the disk a/c is flowing'],
  ];
  const { items, waiting } = await findStuck(sourcesOf({ pods }, events));
  expect([items.map(({ name, cause }) => `${name} ${cause}`), waiting]).toEqual([['failed disk-failed'], []]);
});

test.for([
  [
    "could not write to file '/var/lib/db/wal/1': No space left on device",
    /^Volume wal \(at \/var\/lib\/db\/wal\) is full/,
  ],
  ['Error: ENOSPC: no space left on device, write', /^One of the volumes data .* and wal .* is full/],
  ['write /tmp/upload: no space left on device', /^The file system of container app is full/],
  ['ENOSPC: System limit for number of file watchers reached', /keeps ending/],
])('a crash after "%s" is told as %s', async ([line, why]) => {
  const volumeMounts = Object.entries({ data: '/var/lib/db', wal: '/var/lib/db/wal' }).map(([name, mountPath]) => ({
    name,
    mountPath,
  }));
  const crashing = pod('p', { app: { state: ended(1, 2, 1), restartCount: 5 } }, { container: { volumeMounts } });
  expect((await explained('pod', 'p', { pods: [crashing], logs: { p: [line] } })).findings.at(-1).why).toMatch(why);
});

test.for([
  ['a second container that may be at work', 30, false],
  ['a second container that may be at work', 90, true],
])('%s for %s minutes is stuck: %s, and says that it is unsure', async ([, minutes, stuck]) => {
  const states = { users: { state: ended(0, 100, minutes) }, orders: { state: running(100), ready: true } };
  const both = pod('p', states, { spec: { restartPolicy: 'Never' } });
  expect(await explained('pod', 'p', { pods: [both] })).toMatchObject({ stuck, findings: [{ unsure: true }] });
});

test('an owner whose kind is a property of every object is an owner like any other', async () => {
  const waiting = { app: { state: { waiting: { reason: 'InvalidImageName' } } } };
  const sources = sourcesOf({ pods: [pod('p', waiting, { metadata: owned('constructor', 'odd') })] });
  const get = sources.reader.get;
  sources.reader.get = (type, ...rest) => (type.apiVersion ? get(type, ...rest) : Promise.reject(new Error('no type')));
  expect(await incidentsIn(await findStuck(sources), sources)).toMatchObject([{ kind: 'constructor', name: 'odd' }]);
});

test("nobody is told to fill in the Secret that podtender fills itself, but only another's", async () => {
  const adviceFor = async (labels) => {
    const volumes = [{ name: 'tls', secret: { secretName: 'podtender-nats-tls' } }];
    const waiting = pod('p', pulling, { metadata: { labels }, spec: { volumes }, status: { phase: 'Pending' } });
    const message = 'MountVolume.SetUp failed for volume "tls" : references non-existent secret key: ca.crt';
    const { items } = await findStuck(sourcesOf({ pods: [waiting] }, [['p', 'FailedMount', message]]));
    return items[0].findings[0].next.join(' ');
  };
  expect(await adviceFor({ 'app.kubernetes.io/name': 'podtender' })).toMatch(/^podtender fills this Secret itself/);
  expect(await adviceFor({})).toContain('CHANGE_ME');
});
