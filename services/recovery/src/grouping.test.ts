import { encodeToken } from '@podtender/contracts';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { applicationIdOf, queueOf, ruleSchema } from './grouping.ts';

const rules = [ruleSchema.parse({ Name: 'Pipeline', annotation: 'example.com/run', queue_label: 'team' })];
const pod = (labels = {}, annotations = {}, more = {}) => ({
  name: 'p',
  namespace: 'dev',
  uid: 'u1',
  labels,
  annotations,
  ...more,
});
const idOf = (metadata, uniqueIds = false) => applicationIdOf(metadata, { rules, uniqueIds });
const ownedBy = (kind, name, controller = true) => ({ ownerReferences: [{ kind, name, controller }] });

test('the id label beats the annotation, applicationId and spark-app-selector, and an empty one does not count', () => {
  const key = 'yunikorn.apache.org/app-id';
  const ids = [
    ['a', 'b', 'c'],
    ['', 'b', 'c'],
    [undefined, '', 'c'],
    ['', undefined, ''],
  ].map(([label, annotation, applicationId]) =>
    idOf(pod({ [key]: label, applicationId, 'spark-app-selector': 'd', 'job-name': 'e' }, { [key]: annotation })),
  );
  expect(ids).toEqual(['a', 'b', 'c', 'd']);
});

test("the queue label beats the annotation, then `queue`, other schedulers' and the user's", () => {
  const key = 'yunikorn.apache.org/queue';
  const pods = [
    pod({ [key]: 'root.a', queue: 'root.c' }, { [key]: 'root.b' }),
    pod({ queue: 'root.c' }, { [key]: 'root.b' }),
    pod({ queue: 'root.c', team: 'own' }),
    pod({ team: 'own' }, { 'scheduling.volcano.sh/queue-name': 'volcano' }),
    pod({ 'kueue.x-k8s.io/local-queue-name': 'kueue' }),
    pod({ team: 'own' }),
    pod(),
  ];
  expect(pods.map((each) => queueOf(each, { rules }))).toEqual([
    'root.a',
    'root.b',
    'root.c',
    'volcano',
    'kueue',
    'own',
    undefined,
  ]);
});

test.for([
  ['a bare pod', pod(), 'yunikorn-dev-autogen'],
  ['a bare pod in a long namespace', pod({}, {}, { namespace: 'n'.repeat(63) }), `yunikorn-${'n'.repeat(54)}`],
  ['an id that asks to be unique', pod({ applicationId: 'x-uniqueautogen' }), 'x-u1'],
  [
    "a JobSet's pod, whatever its Job",
    pod({ 'jobset.sigs.k8s.io/jobset-name': 'train', 'job-name': 'train-workers-0' }),
    'jobset:train',
  ],
  ['the Spark operator', pod({ 'sparkoperator.k8s.io/app-name': 'x' }), 'spark-operator:x'],
  ['Kubeflow', pod({ 'training.kubeflow.org/job-name': 'x' }), 'kubeflow:x'],
  ['Ray', pod({ 'ray.io/cluster': 'x' }), 'ray:x'],
  ['a Workflow', pod({ 'workflows.argoproj.io/workflow': 'x' }), 'workflow:x'],
  ['Airflow', pod({ dag_id: 'd', run_id: 'r' }), 'airflow:d:r'],
  ['Volcano, by annotation', pod({}, { 'scheduling.k8s.io/group-name': 'x' }), 'volcano:x'],
  ['Kueue', pod({}, { 'kueue.x-k8s.io/pod-group-name': 'x' }), 'kueue:x'],
  ["a Job, before the user's rule", pod({ 'batch.kubernetes.io/job-name': 'x' }, { 'example.com/run': 'y' }), 'job:x'],
  [
    "the user's rule, before the conventions",
    pod({ 'app.kubernetes.io/instance': 'x' }, { 'example.com/run': 'y' }),
    'pipeline:y',
  ],
  ['a Helm release', pod({ 'app.kubernetes.io/instance': 'x' }, {}, ownedBy('StatefulSet', 'db')), 'instance:x'],
  [
    'a Deployment, in any rollout',
    pod({ 'pod-template-hash': '7d9f' }, {}, ownedBy('ReplicaSet', 'web-7d9f')),
    'deployment:web',
  ],
  ['a bare ReplicaSet', pod({}, {}, ownedBy('ReplicaSet', 'web-1')), 'replicaset:web-1'],
  ['an owner that is no controller', pod({}, {}, ownedBy('ConfigMap', 'x', false)), 'yunikorn-dev-autogen'],
])('%s', ([, metadata, id]) => expect(idOf(metadata)).toBe(id));

test('with unique ids, a bare pod is an application of its own', () => {
  expect(idOf(pod({}, {}, { namespace: 'n'.repeat(40) }), true)).toBe(`${'n'.repeat(26)}-u1`);
});

test('any annotation makes an id that fits a subject, and different ones stay different', () => {
  const idFrom = (value) => idOf(pod({}, { 'yunikorn.apache.org/app-id': value }));
  const property = fc.property(fc.string({ unit: 'binary', minLength: 1, maxLength: 400, size: 'max' }), (value) => {
    expect(encodeToken(idFrom(value)).length).toBeLessThanOrEqual(3 * 253);
    expect(idFrom(`${value}x`)).not.toBe(idFrom(value));
    expect(idFrom(idFrom(value))).toBe(idFrom(value));
  });
  fc.assert(property, { seed: 1 });
});

test('a rule with nothing to group by is refused', () => {
  expect(() => ruleSchema.parse({ name: 'x', queueLabel: 'q' })).toThrow('needs a `label` or an `annotation`');
});

test("YuniKorn's id for pods that have none leaves them to their Job, or to Spark", () => {
  const labelled = { applicationId: 'yunikorn-NS-autogen', 'yunikorn.apache.org/app-id': 'yunikorn-NS-autogen' };
  const ids = [{ 'job-name': 'etl' }, { 'spark-app-selector': 'spark-1' }, {}].map((labels) =>
    idOf({ ...pod({ ...labelled, ...labels }), namespace: 'NS' }),
  );
  expect(ids).toEqual(['job:etl', 'spark-1', 'yunikorn-NS-autogen']);
});
