import { expect, test } from 'vitest';
import { injection } from './inject.ts';

const policy = {
  waitWith: 'init-container',
  holdMigrated: false,
  waiterImage: 'podtender:1',
  waiterAddress: 'injector:5000',
  waiterCpu: '100m',
  waiterMemory: '64Mi',
};
const migrator = (name = 'db', { spec, annotations } = {}) => ({
  metadata: { name, namespace: 'shop', annotations },
  spec,
  status: { history: [{ release: 'web:v1', result: 'Succeeded' }] },
});
const gated = (name) => migrator(name, { annotations: { 'podtender.io/wait-with': ' Scheduling-Gate' } });
const named = (...names) => names.map((name) => ({ name, image: `${name}:1` }));
const podWith = (spec, annotations) => ({
  metadata: { annotations },
  spec: { containers: [{ name: 'app', image: 'web:v2' }], ...spec },
});

function injected(pod, migrators = [migrator()], given = {}) {
  const copy = structuredClone(pod);
  for (const { path, value } of injection(pod, migrators, { ...policy, ...given })) {
    const keys = path
      .split('/')
      .slice(1)
      .map((key) => key.replace('~1', '/'));
    const last = keys.pop();
    const parent = keys.reduce((object, key) => object[key], copy);
    if (Array.isArray(parent)) parent.splice(last === '-' ? parent.length : Number(last), 0, value);
    else parent[last] = value;
  }
  // A second call, as reinvocation makes, finds nothing to do.
  expect(injection(copy, migrators, { ...policy, ...given })).toEqual([]);
  return copy;
}

const order = ({ spec }) => spec.initContainers?.map(({ name }) => name.replace('migrate-wait-', '')).join();
const target = ({ spec }) => spec.initContainers.find(({ name }) => name === 'migrate-wait-db').args[1];

test.for([
  ['comes last', ['setup'], 'setup,db,logs'],
  ["goes before a classic mesh's init container", ['setup', 'istio-init'], 'setup,db,logs,istio-init'],
  ['goes after a native proxy', ['istio-init', 'istio-proxy', 'setup'], 'istio-init,istio-proxy,setup,db,logs'],
  ['is moved when a mesh has since been put before it', ['linkerd-init', 'migrate-wait-db'], 'db,logs,linkerd-init'],
])('the waiter %s', ([, present, expected]) => {
  expect(order(injected(podWith({ initContainers: named(...present) }), [migrator('db'), migrator('logs')]))).toBe(
    expected,
  );
});

test('a waiter for another release is replaced, and fields of other containers that we do not know are kept', () => {
  const native = { name: 'proxy', restartPolicy: 'Always', futureField: { a: 1 } };
  const first = injected(podWith({ initContainers: [native] }));
  const again = injected({ ...first, spec: { ...first.spec, containers: [{ name: 'app', image: 'web:v1' }] } });
  expect([order(again), target(again), again.spec.initContainers[0]]).toEqual(['proxy,db', 'web:v1', native]);
  expect(again.metadata.annotations).toEqual({ 'podtender.io/releases': '{"db":"web:v1"}' });
});

test.for([
  ['istio-proxy', undefined, undefined, 'web:v2'],
  ['fluid-fuse-0', undefined, undefined, 'web:v2'],
  ['logger', undefined, { 'podtender.io/sidecars': 'x, logger' }, 'web:v2'],
  ['other', 'app', undefined, 'web:v2'],
  ['other', 'absent', undefined, 'other:1'],
  ['istio-proxy', undefined, { 'podtender.io/release-id': '$(HOME)' }, 'web:v2#$$(HOME)'],
])(
  'with %s first, spec.container %s and the annotations %j, it waits for %s',
  ([first, container, annotations, expected]) => {
    const pod = podWith({ containers: [...named(first), { name: 'app', image: 'web:v2' }] }, annotations);
    expect(target(injected(pod, [migrator('db', { spec: { container } })]))).toBe(expected);
  },
);

test('a migrated release is held only on request', () => {
  const pod = podWith({ containers: [{ name: 'app', image: 'web:v1' }] });
  expect([injected(pod), order(injected(pod, undefined, { holdMigrated: true }))]).toEqual([pod, 'db']);
});

test.for([
  ['two Migrators share one gate', {}, [gated('a'), gated('b')], [1, undefined]],
  ['a gate and a waiter go together', {}, [gated('a'), migrator('b')], [1, 'b']],
  ['a pod with a node gets the waiter', { nodeName: 'n' }, [gated('a')], [undefined, 'a']],
  [
    'a pod that cannot resolve the Service gets the gate',
    { hostNetwork: true, dnsPolicy: 'ClusterFirst' },
    [migrator()],
    [1, undefined],
  ],
  [
    'a pod with a budget of its own gets the gate',
    { resources: { limits: { cpu: '50m' } } },
    [migrator()],
    [1, undefined],
  ],
  [
    'a pod for a Windows node gets the gate',
    { nodeSelector: { 'kubernetes.io/os': 'windows' } },
    [migrator()],
    [1, undefined],
  ],
  ['a Windows pod gets the gate', { os: { name: 'windows' } }, [migrator()], [1, undefined]],
])('%s', ([, spec, migrators, expected]) => {
  const pod = injected(podWith(spec), migrators);
  expect([pod.spec.schedulingGates?.length, order(pod)]).toEqual(expected);
});

test("the waiter takes the pod's user, unless that is root", () => {
  const userOf = (runAsUser) =>
    injected(podWith({ securityContext: { runAsUser } })).spec.initContainers[0].securityContext.runAsUser;
  expect([userOf(1000), userOf(0)]).toEqual([undefined, 65_532]);
});
