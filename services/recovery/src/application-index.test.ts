import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { ApplicationIndex } from './application-index.ts';
import { reportOn } from './report.ts';
import { paginate } from './store/pod-pages.ts';
import { summarize } from './summary.ts';

const at = (seconds) => new Date(seconds * 1000).toISOString();

function pod(name, created, phase = 'Running', { labels, ended, uid = name, spec, ...metadata } = {}) {
  const containerStatuses = ended ? [{ state: { terminated: { finishedAt: at(ended) } } }] : undefined;
  return {
    v: 1,
    object: {
      metadata: {
        name,
        uid,
        namespace: 'x',
        creationTimestamp: at(created),
        labels: { applicationId: 'app', ...labels },
        ...metadata,
      },
      spec: {
        restartPolicy: 'Never',
        containers: [{ resources: { requests: { cpu: '250m', memory: '1Gi' } } }],
        ...spec,
      },
      status: { phase, containerStatuses },
    },
  };
}
const deleted = (state) => ({ ...state, deleted: { inferred: false } });
const vanished = (state) => ({ ...state, deleted: { inferred: true } });

function pictureOf(states, options) {
  const news = [];
  const onNews = ({ member }, heard) => news.push(...heard.map((each) => `${member.uid} ${each}`));
  const index = new ApplicationIndex({
    rules: [],
    uniqueIds: false,
    keepFinished: 1e6,
    maxDepartedPods: 1e6,
    onNews,
    ...options,
  });
  const apply = (...more) => more.forEach((state) => index.apply(state, { sequence: 1, at: Date.now() }));
  apply(...states);
  const applications = () =>
    [...index.groups.values()]
      .filter(({ pods }) => pods.size)
      .map(({ namespace, id, pods }) => summarize(namespace, id, [...pods]));
  return { index, apply, applications, news };
}
const only = (...states) => pictureOf(states).applications()[0];

const driver = { labels: { 'spark-role': 'driver' } };
const ofJob = (ended) => ({ labels: { 'job-name': 'j' }, ended });
const serving = { spec: { restartPolicy: 'Always', nodeName: 'n' }, deletionTimestamp: at(9) };

test.for([
  [0, 'Never', 'Succeeded'],
  [1, 'Never', 'Failed'],
  [1, 'OnFailure', 'Running'],
])(
  'a Spark driver that exits with %s under %s is %s, although its sidecar runs on',
  ([exitCode, restartPolicy, state]) => {
    const running = pod('d', 1, 'Running', { ...driver, spec: { restartPolicy } });
    running.object.status.containerStatuses = [
      { name: 'spark-kubernetes-driver', state: { terminated: { exitCode, finishedAt: at(5) } } },
      { name: 'istio-proxy', state: {} },
    ];
    expect(only(running).state).toBe(state);
  },
);

test('the driver supplies the queue, although its executor arrives first', () => {
  const spark = (more) => ({ labels: { applicationId: '', 'spark-app-selector': 's1', ...more } });
  expect(
    only(pod('executor', 12, 'Running', spark()), pod('driver', 10, 'Running', spark({ queue: 'root.etl' }))),
  ).toEqual({
    namespace: 'x',
    id: 's1',
    queue: 'root.etl',
    createdAt: '1970-01-01T00:00:10Z',
    originator: 'driver',
    state: 'Running',
    pods: { pending: 0, running: 2, succeeded: 0, failed: 0, lost: 0 },
    requests: { cpu: '500m', memory: '2Gi' },
  });
});

test('within one second the name decides, in either order', () => {
  const pods = [
    pod('b', 1, 'Running', { labels: { queue: 'root.y' } }),
    pod('a', 1, 'Running', { labels: { queue: 'root.x' } }),
  ];
  expect([only(...pods), only(...pods.toReversed())]).toMatchObject(
    Array(2).fill({ originator: 'a', queue: 'root.x' }),
  );
});

test('one id in two namespaces is two applications', () => {
  expect(pictureOf([pod('a', 1), pod('b', 1, 'Running', { namespace: 'y' })]).applications()).toHaveLength(2);
});

test('a placeholder is never the originator', () => {
  const placeholder = pod('tg-0', 1, 'Running', {
    annotations: { 'internal.yunikorn.apache.org/placeholder': 'true' },
  });
  expect([only(placeholder, pod('real', 2)).originator, only(placeholder).originator]).toEqual(['real', '']);
});

describe('state', () => {
  test.for([
    ['a pod waits', [pod('a', 1, 'Pending'), pod('b', 1, 'Failed')], 'Pending'],
    ['a pod runs', [pod('a', 1, 'Pending'), pod('b', 1)], 'Running'],
    [
      'all have succeeded, and one comes again',
      [pod('a', 1, 'Succeeded'), pod('b', 1, 'Succeeded'), pod('a', 1, 'Succeeded')],
      'Succeeded',
    ],
    ['they succeeded and were cleaned up', [deleted(pod('a', 1, 'Succeeded'))], 'Succeeded'],
    ['one has failed', [pod('a', 1, 'Failed'), pod('b', 2, 'Succeeded')], 'Failed'],
    ['a Job succeeded on a retry', [pod('a', 1, 'Failed', ofJob(2)), pod('b', 3, 'Succeeded', ofJob(4))], 'Succeeded'],
    [
      'a Job succeeded on a retry of a lost pod',
      [vanished(pod('a', 1, 'Running', ofJob())), pod('b', 3, 'Succeeded', ofJob(4))],
      'Succeeded',
    ],
    ['a parallel Job failed last', [pod('a', 1, 'Failed', ofJob(9)), pod('b', 1, 'Succeeded', ofJob(4))], 'Failed'],
    [
      'a driver succeeded, whatever its executors do',
      [pod('d', 1, 'Succeeded', driver), pod('e', 2, 'Failed'), pod('f', 2)],
      'Succeeded',
    ],
    ['a driver failed', [pod('d', 1, 'Failed', driver), pod('e', 2, 'Succeeded')], 'Failed'],
    ['a driver was lost', [vanished(pod('d', 1, 'Running', driver)), pod('e', 2, 'Failed')], 'Gone'],
    ['one of two vanished', [pod('a', 1), vanished(pod('b', 1))], 'Running'],
    ['both vanished', [vanished(pod('a', 1)), vanished(pod('b', 1))], 'Gone'],
    ['one succeeded and one vanished', [pod('a', 1, 'Succeeded'), vanished(pod('b', 1))], 'Gone'],
    ['a server was deleted, and died of the signal', [pod('a', 1), deleted(pod('a', 1, 'Failed', serving))], 'Gone'],
    ['the next step starts later', [deleted(pod('a', 1, 'Succeeded')), pod('b', 61, 'Pending')], 'Pending'],
  ])('when %s', ([, states, state]) => expect(only(...states).state).toBe(state));
});

describe('lost', () => {
  const replacing = (replaced) => ({ ...pod('a', 5, 'Running', { uid: 'new' }), replaced: { uid: 'a', ...replaced } });
  test.for([
    ['vanished unfinished', vanished(pod('a', 1)), ['a lost']],
    ['vanished after it was seen to finish', vanished(pod('a', 1, 'Succeeded')), ['a finished']],
    [
      'vanished after its deletion was seen to begin',
      vanished(pod('a', 1, 'Running', { deletionTimestamp: at(2) })),
      [],
    ],
    ['was deleted in the ordinary way', deleted(pod('a', 1)), []],
    ['was replaced unseen', replacing({ phase: 'Running', inferred: true }), ['a lost', 'new found']],
    ['was replaced in plain sight', replacing({ phase: 'Running', inferred: false }), ['new found']],
    ['finished, and was replaced', replacing({ phase: 'Failed', inferred: false }), ['a finished', 'new found']],
  ])('a pod that %s, told twice', ([, state, expected]) => {
    const { news, applications } = pictureOf([pod('a', 1), state, state]);
    expect(news).toEqual(['a found', ...expected]);
    expect(applications()[0].pods.lost).toBe(expected.includes('a lost') ? 1 : 0);
  });
});

test('the result depends on the set of pods, and not on their order or on repeats', () => {
  const state = fc.tuple(
    fc.integer({ min: 1, max: 3 }),
    fc.constantFrom('Pending', 'Running', 'Succeeded', 'Failed'),
    fc.constantFrom({}, driver, ofJob(2), ofJob(5)),
    fc.constantFrom((each) => each, deleted, vanished),
  );
  const states = fc
    .array(state, { minLength: 1, maxLength: 6 })
    .map((all) => all.map(([created, phase, more, fate], index) => fate(pod(`p${index}`, created, phase, more))));
  const shuffled = states.chain((all) =>
    fc.tuple(fc.constant(all), fc.shuffledSubarray([...all, ...all], { minLength: all.length * 2 })),
  );
  fc.assert(
    fc.property(shuffled, ([all, mixed]) => void expect(only(...mixed)).toEqual(only(...all))),
    { seed: 1, numRuns: 500 },
  );
});

test('a stored pod is swept only at the marker, once, and not if it was seen being deleted', () => {
  const stored = [...pictureOf([pod('stays', 1), pod('deleted', 1), pod('absent', 1)]).index.groups.values()][0];
  const { index, apply, applications, news } = pictureOf([]);
  for (const { member } of stored.pods) index.restore(index.groupOf('x', 'app'), 0, structuredClone(member));
  apply(pod('stays', 1), pod('deleted', 1), deleted(pod('deleted', 1)));
  expect([news, applications()[0].pods.running]).toEqual([[], 2]);
  for (const sequence of [1, 2])
    index.dropMissing({ covers: () => true, unknown: new Map() }, { sequence, at: Date.now() });
  expect([news, applications()[0].pods]).toMatchObject([['absent lost'], { running: 1, lost: 1 }]);
});

test('a relabelled pod moves, and pods that left are forgotten after their time or beyond the bound', () => {
  expect(
    pictureOf([pod('a', 1), pod('a', 1, 'Running', { labels: { applicationId: 'other' } })]).applications(),
  ).toMatchObject([{ id: 'other' }]);
  const { index, applications } = pictureOf([], { keepFinished: 1000, maxDepartedPods: 1 });
  for (const [name, ago] of Object.entries({ expired: 2000, older: 500, newer: 100 }))
    index.apply(deleted(pod(name, 1, 'Succeeded')), { sequence: 1, at: Date.now() - ago });
  index.expire();
  expect(applications()).toMatchObject([{ originator: 'newer', pods: { succeeded: 1 } }]);
});

test('in an application of 10,000 pods one change touches one bounded page, and a report on all of them comes in parts', () => {
  const name = (index) => String(index).padStart(253, 'p');
  const { index, apply } = pictureOf(
    Array.from({ length: 10_000 }, (_, index) => pod(name(index), 1, 'Running', { uid: `u${index}` })),
  );
  const [group] = index.groups.values();
  expect(Math.max(...paginate(group).map((page) => JSON.stringify(page).length))).toBeLessThan(100_000);
  group.changedPages = undefined;
  apply(pod(name(4321), 1, 'Failed', { uid: 'u4321' }));
  expect([...group.changedPages]).toHaveLength(1);

  for (const { member } of group.pods) member.noted = { gap: 1, news: ['found', 'finished'] };
  const parts = reportOn({ from: 1, compared: true }, [group], 2);
  expect(Math.max(...parts.map((part) => JSON.stringify(part).length))).toBeLessThan(500_000);
  expect(new Set(parts.flatMap(({ applications }) => applications.flatMap(({ found }) => found))).size).toBe(10_000);
});

describe('a failure is over only when the same work succeeds later', () => {
  const indexed = (index) => ({ labels: { 'job-name': 'j', 'batch.kubernetes.io/job-completion-index': index } });
  const step = (name) => ({
    labels: { 'workflows.argoproj.io/workflow': 'w' },
    annotations: { 'workflows.argoproj.io/node-name': name },
  });
  const task = (task_id, more) => ({ labels: { dag_id: 'd', run_id: 'r', task_id, ...more } });
  const replica = (index, more) => ({
    labels: { 'training.kubeflow.org/replica-type': 'worker', 'training.kubeflow.org/replica-index': index, ...more },
  });
  test.for([
    ['another index of a Job', indexed('0'), indexed('1'), 'Failed'],
    ['the same index', indexed('0'), indexed('0'), 'Succeeded'],
    ["an Argo step's retry", step('w[0].load(0)'), step('w[0].load(1)'), 'Succeeded'],
    ["a whole workflow's retry", step('w(0)[0].load'), step('w(1)[0].load'), 'Succeeded'],
    ['another item of a step', step('w[0].load(0:a)'), step('w[0].load(1:b)'), 'Failed'],
    ["an Airflow task's retry", task('a', { try_number: '1' }), task('a', { try_number: '2' }), 'Succeeded'],
    ['another task', task('a'), task('b'), 'Failed'],
    ['another instance of a mapped task', task('a', { map_index: '0' }), task('a', { map_index: '1' }), 'Failed'],
    ['another Kubeflow worker', replica('0'), replica('1'), 'Failed'],
    ["Kubeflow's master", replica('0'), replica('1', { 'training.kubeflow.org/job-role': 'master' }), 'Succeeded'],
  ])('%s', ([, failed, succeeded, state]) => {
    expect(
      only(pod('a', 1, 'Failed', { ...failed, ended: 2 }), pod('b', 1, 'Succeeded', { ...succeeded, ended: 5 })).state,
    ).toBe(state);
  });

  test.for([
    [0, 'Succeeded'],
    [1, 'Failed'],
  ])("a step whose sidecar Argo has killed has its main container's outcome: %i is %s", ([main, state]) => {
    const killed = pod('a', 1, 'Failed', step('w'));
    killed.object.status.containerStatuses = Object.entries({ wait: 0, main, nginx: 143 }).map(([name, exitCode]) => ({
      name,
      state: { terminated: { exitCode } },
    }));
    expect(only(killed).state).toBe(state);
  });
});
