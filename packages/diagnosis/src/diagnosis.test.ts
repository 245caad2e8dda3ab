// Inputs that the sandbox's node cannot make, or makes only slowly. The reader gives the objects as they are written here.
import { resolveRules } from '@podtender/sidecars';
import { expect, test } from 'vitest';
import { dueAt, explainTarget, findStuck, incidentsIn, judgeRemovedJob, judgeRollout } from './index.ts';
import { eventSchema, isAbout } from './objects.ts';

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
  const list = async ({ plural }, schema, { keep = () => true }) =>
    (objects[plural] ?? []).map((each) => schema.parse(each)).filter(keep);
  const get = async ({ plural }, schema, { name }) => {
    const found = objects[plural]?.find(({ metadata }) => metadata.name === name);
    return found && schema.parse(found);
  };
  const reader = {
    ...{ namespace: 'shop', list, listIfAllowed: list, get, require: get },
    events: async ({ uid }) => parsed.filter((event) => event.uid === uid),
    warning: async ({ uid }, reasons, container) =>
      parsed.findLast(
        (event) => event.uid === uid && reasons.test(event.reason) && (!container || isAbout(event, container)),
      ),
  };
  return {
    reader,
    podtender: { policy: { rules: resolveRules() }, whyIdle: async () => undefined },
    now: NOW,
    quotesOutput: false,
  };
}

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

test('E13: a pod that crashes every minute is listed while it is ready', async () => {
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
    { container: { readinessProbe: {}, livenessProbe: { exec: {} } } },
  );
  const hooked = pod('hooked', { app: { state: { waiting: { reason: 'PostStartHookError', message: 'hunter2' } } } });
  const sources = sourcesOf({ pods: [probed, hooked] }, [
    ['probed', 'Unhealthy', 'Liveness probe failed: hunter2', 'app'],
  ]);
  const incidents = await incidentsIn(await findStuck(sources), sources);
  expect([incidents.length, JSON.stringify(incidents).includes('hunter2')]).toEqual([2, false]);
});

test('E1: a Job that gets only some of its pods is listed, with a quota that would fit the rest', async () => {
  const job = { metadata: named('train'), spec: { parallelism: 8, completions: 8 }, status: { active: 6 } };
  const sources = sourcesOf({ jobs: [job] }, [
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
])("E3: a StatefulSet's old pod with %s", async ([, app, causes, outcome]) => {
  const set = { metadata: named('db'), spec: { template: {} }, status: { replicas: 1, updateRevision: 'new' } };
  const old = pod(
    'db-0',
    { app },
    { metadata: owned('StatefulSet', 'db', { labels: { 'controller-revision-hash': 'old' } }) },
  );
  const verdict = await judgeRollout(
    { kind: 'statefulset', name: 'db' },
    false,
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
  expect((await judgeRollout({ kind: 'pod', name: 'p' }, false, sourcesOf({ pods: [once] }))).outcome).toBe('waiting');
});

test.for([
  ['Completed', 'done'],
  ['BackoffLimitExceeded', 'failed'],
  ['SuccessfulCreate', undefined],
])('a Job that is gone after the Event %s is %s', async ([reason, outcome]) => {
  const earlier = { explanation: { kind: 'job', ...named('etl') } };
  expect((await judgeRemovedJob(earlier, sourcesOf({}, [['etl', reason, '']])))?.outcome).toBe(outcome);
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
