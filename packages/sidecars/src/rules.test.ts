import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { stopSequenceOf } from './actions.ts';
import { assess, mayHaveFinished } from './assess.ts';
import { plan } from './plan.ts';
import { BUILT_IN_RULES } from './rules/built-in.ts';
import { resolveRules } from './rules/resolve.ts';
import { ruleEntrySchema } from './rules/schema.ts';

const FLUID = {
  'fluid.io/managed-by': 'fluid',
  'done.sidecar.fluid.io/inject': 'true',
  'serverless.fluid.io/inject': 'true',
};
const STATES = { running: { running: {} }, ended: { terminated: { exitCode: 0 } }, waiting: { waiting: {} } };
const policyOf = (entries = [], builtIn) => ({
  rules: resolveRules(
    entries.map((entry) => ruleEntrySchema.parse(entry)),
    builtIn,
  ),
});

/** A finished application beside these containers, each a name or `{name, state, ...spec}`. */
function podWith(containers, { annotations, labels = FLUID, ...spec } = {}) {
  const all = [...containers, { name: 'app', state: 'ended' }].map((each) => (each.name ? each : { name: each }));
  const containerStatuses = all.map(({ name, state = 'running' }) => ({ name, state: STATES[state] }));
  return {
    metadata: { name: 'p', namespace: 'batch', uid: 'u', labels, annotations },
    spec: { restartPolicy: 'Never', containers: all, ...spec },
    status: { phase: 'Running', containerStatuses },
  };
}

const due = (pod, policy = policyOf()) => assess(pod, policy).due?.map((each) => `${each.container}:${each.rule.name}`);
const naming = (value, key = 'podtender.io/sidecars') => ({ annotations: { [key]: value } });

describe('which sidecars are due', () => {
  const sql = (image) => [{ name: 'db', image }];
  test.for([
    ['mounts come before the mesh', ['istio-proxy', 'fluid-fuse-0'], {}, ['fluid-fuse-0:fluid']],
    ['the mesh follows them', ['istio-proxy', { name: 'fluid-fuse-0', state: 'ended' }], {}, ['istio-proxy:istio']],
    ['a mount that will run again holds the mesh', ['istio-proxy', { name: 'fluid-fuse', state: 'waiting' }], {}, []],
    ['gcsfuse holds nothing up', ['gke-gcsfuse-sidecar', 'istio-proxy'], {}, ['istio-proxy:istio']],
    ['gcsfuse is never due', ['gke-gcsfuse-sidecar'], naming('gke-gcsfuse-sidecar=istio'), []],
    ['an unknown container holds all', ['istio-proxy', 'logs'], {}, undefined],
    ['JuiceFS needs its label', ['jfs-mount'], {}, undefined],
    ['an image is known by tag', sql('gcr.io/cloud-sql-connectors/cloud-sql-proxy:2'), {}, ['db:cloud-sql-proxy']],
    ['and by digest, in a mirror', sql('mirror:5000/cloud-sql-proxy:2@sha256:ab'), {}, ['db:cloud-sql-proxy']],
    ['but only whole', sql('example.com/cloud-sql-proxy-tester'), {}, undefined],
    ['a pod names its own', ['a', 'b', 'istio-proxy'], naming(' A ,\n b,gone,'), ['a:named', 'b:named']],
    ["a peer tool's annotation works", ['a'], naming('a', 'lemonade.com/sidecars'), ['a:named']],
    ['a named sidecar keeps its rule', ['istio-proxy'], naming('istio-proxy'), ['istio-proxy:istio']],
    ['a pod chooses a rule', ['mesh'], naming('mesh = Istio'), ['mesh:istio']],
    ['a pod that names everything is left alone', ['a'], naming('a,app'), undefined],
    ['a pod opts out', ['istio-proxy'], naming('True', 'podtender.io/skip'), undefined],
    ['by label too', ['istio-proxy'], { labels: { 'podtender.io/skip': 'true' } }, undefined],
    ['but not with false', ['istio-proxy'], naming('false', 'podtender.io/skip'), ['istio-proxy:istio']],
  ])('%s', ([, containers, more, expected]) => expect(due(podWith(containers, more))).toEqual(expected));

  const stop = [{ exec: ['quit'] }];
  test.for([
    ['wins over a built-in one', { name: 'own', match: { containers: 'istio-*' }, stop }, ['istio-proxy:own']],
    ['keeps to its namespaces', { name: 'istio', match: { containers: '*-proxy', namespaces: 'web-*' } }, undefined],
    ['switches one off', { name: 'Istio', enabled: 'false' }, undefined],
    ['leaves one to something else', { name: 'istio', stoppedBy: 'the application' }, []],
  ])("the operator's rule %s", ([, entry, expected]) =>
    expect(due(podWith(['istio-proxy']), policyOf([entry]))).toEqual(expected),
  );

  test('with only the Fluid rule on, no other sidecar is known, named or not', () => {
    const onlyFluid = policyOf([], ['fluid']);
    const pods = [podWith(['fluid-fuse-0']), podWith(['istio-proxy']), podWith(['a'], naming('a'))];
    expect(pods.map((pod) => due(pod, onlyFluid))).toEqual([['fluid-fuse-0:fluid'], undefined, undefined]);
  });

  test("the bus's copy, which lacks the operator's annotations, never hides a pod that has a sidecar due", () => {
    const policy = policyOf([{ name: 'own', match: { containers: 'a*', annotations: 'own=yes' }, stop }]);
    const containers = fc.uniqueArray(
      fc.record({
        name: fc.constantFrom('a', 'b', 'istio-proxy', 'fluid-fuse'),
        state: fc.constantFrom(...Object.keys(STATES)),
      }),
      { selector: ({ name }) => name },
    );
    const property = fc.property(containers, fc.boolean(), fc.constantFrom('', 'b'), (list, own, named) => {
      const kept = naming(named).annotations;
      const live = podWith(list, { annotations: { ...kept, ...(own && { own: 'yes' }) } });
      fc.pre(due(live, policy)?.length > 0);
      return mayHaveFinished(podWith(list, { annotations: kept }), policy);
    });
    fc.assert(property, { seed: 1, numRuns: 300 });
    expect(mayHaveFinished(podWith(['b']), policy)).toBe(false);
  });
});

describe('what is done', () => {
  function stopSequence(container, more, entries) {
    const pod = podWith([container], more);
    const { stages, advice } = stopSequenceOf(pod, assess(pod, policyOf(entries)).due[0]);
    return stages.length > 0 ? stages.map(({ stop }) => stop.command?.join(' ') ?? stop.method).join() : advice[0];
  }
  const sql = (more) => ({ name: 'cloud-sql-proxy', ...more });
  const env = (name, value) => ({ env: [{ name, value }] });

  test.for([
    [sql({ args: ['--admin-port', '1'], ...env('CSQL_PROXY_ADMIN_PORT', '2') }), 1],
    [sql({ command: ['sh', '-c', 'proxy --admin-port=3 db'] }), 3],
    [sql({ args: ['--admin-port=$(PORT)'], ...env('PORT', '4') }), 4],
    [sql(env('CSQL_PROXY_ADMIN_PORT', '2')), 2],
    [sql({ args: ['--admin-port=evil.example:80'] }), 9091],
  ])('the port of %j is %i', ([container, port]) => expect(stopSequence(container)).toBe(`POST :${port}/quitquitquit`));

  test('an annotation never moves a port', () => {
    const moved = naming('22', 'vault.hashicorp.com/agent-cache-listener-port');
    expect(stopSequence({ name: 'vault-agent' }, moved)).toBe('POST :8200/agent/v1/quit');
  });

  test("no call is made to the node's loopback", () => {
    expect(stopSequence({ name: 'daprd' }, { hostNetwork: true })).toContain('hostNetwork');
    expect(stopSequence({ name: 'istio-proxy' }, { hostNetwork: true })).toBe('pilot-agent request POST quitquitquit');
  });

  test.for([
    ['/mnt/a b', {}, 'umount /mnt/a b'],
    ['$WHERE', env('WHERE', '/mnt/x'), 'umount /mnt/x'],
    ['$WHERE', {}, 'its WHERE has no literal value to unmount'],
  ])('unmount: %s', ([unmount, more, expected]) => {
    expect(stopSequence({ name: 'a', ...more }, naming('a'), [{ name: 'named', stop: { unmount } }])).toBe(expected);
  });

  test('no built-in rule sends a signal, and each is one that an operator could have written', () => {
    expect(BUILT_IN_RULES.flatMap(({ stop = [] }) => stop).filter(({ signal }) => signal)).toEqual([]);
    expect(BUILT_IN_RULES.map((rule) => ruleEntrySchema.parse(rule))).toEqual(BUILT_IN_RULES);
  });
});

describe('escalation', () => {
  const stop = [{ exec: ['ask'] }, { exec: ['insist'], after: '10s' }, { signal: 'term', after: '1m' }];
  const policy = policyOf([{ name: 'named', stop }]);
  const at = (stage, since) => ({ progress: { stage, since, earlierAttempts: 0 } });
  test.for([
    ['the first action is repeated until its time is up', at(0, 90_001), 'ask'],
    ['then the next takes over', at(0, 90_000), 'insist'],
    ['none is skipped after an outage', at(0, 0), 'insist'],
    ['the time counts from the action before', at(1, 50_000), 'insist'],
    ['the last is repeated', at(2, 0), 'kill -s TERM 1'],
    ['a lease of an earlier version starts at the first', {}, 'ask'],
    ['so does one for an action that the rule no longer has', at(3, 0), 'ask'],
    ['and one of another rule, without its pause', { ...at(2, 0), rule: 'a', failure: 'x', heldUntil: 1e9 }, 'ask'],
    ['unless its command may still be running', { rule: 'a', heldUntil: 1e9 }, undefined],
  ])('%s', ([, more, expected]) => {
    const leases = [{ container: 'a', containerID: 'a', attempts: 1, heldUntil: 0, method: 'x', ...more }];
    const [step] = plan({ pod: podWith(['a'], naming('a')), leases, attemptOn: () => {}, policy, now: 100_000 });
    expect(step.stop?.command.at(-1)).toBe(expected);
  });
});

describe('a wrong rule is refused with its name and the cause', () => {
  const rule = (more) => [{ name: 'own', match: { containers: 'a' }, stop: 'preStop', ...more }];
  const http = (more) => rule({ stop: { http: { port: 80, path: '/quit', ...more } } });
  test.for([
    [rule({ stop: undefined }), 'does not say how to stop'],
    [[...rule(), ...rule()], 'two rules have this name'],
    [rule({ stoppedBy: 'it' }), 'either'],
    [rule({ ordre: 1 }), 'ordre'],
    [rule({ match: { labels: 'a=b' } }), 'name the `containers` or the `images`'],
    [rule({ match: { containers: '^log-.+$' } }), '* stands for any text'],
    [rule({ match: { containers: 'a', labels: 'a b' } }), 'not a label requirement'],
    [rule({ match: { containers: 'a', labels: { a: 'b' } } }), 'a selector as kubectl takes it'],
    [rule({ stop: 'reboot' }), 'reboot'],
    [rule({ stop: { exec: ['a'], signal: 'TERM' } }), 'exactly one'],
    [rule({ stop: { signal: 'KILL' } }), 'TERM'],
    [rule({ stop: { signal: 'TERM', after: '1m' } }), 'the first action runs at once'],
    [rule({ stop: [{ exec: ['a'] }, { signal: 'TERM' }] }), 'would never run'],
    [rule({ stop: ['preStop', { signal: 'TERM', after: 30 }] }), 'a duration such as'],
    [rule({ stop: { unmount: '-a' } }), 'an absolute path'],
    [http({ path: 'http://example.com/' }), "always the pod's loopback"],
    [http({ host: 'example.com' }), 'host'],
    [http({ port: 70_000 }), 'port'],
    [http({ headers: { A: 'b\r\nC: d' } }), 'headers'],
  ])('%j', ([entries, cause]) => {
    expect(() => policyOf(entries)).toThrow('rule own: ');
    expect(() => policyOf(entries)).toThrow(cause);
  });

  test('a misspelt name switches nothing off silently', () => {
    expect(() => policyOf([{ name: 'isito', enabled: false }])).toThrow(/rule isito: .*built-in rule: fluid/);
  });
});

const courseFor = (container, more) => {
  const pod = podWith([container], more);
  return stopSequenceOf(pod, assess(pod, policyOf()).sidecars[0]);
};

test("Fluid's prefetcher is a sidecar, so the mount is stopped, and it is named with what would end it", () => {
  expect(due(podWith(['fluid-fuse-0', 'fluid-file-prefetcher']))).toEqual(['fluid-fuse-0:fluid']);
  expect(courseFor('fluid-file-prefetcher')).toMatchObject({
    stages: [],
    advice: [expect.any(String), expect.stringContaining('file-prefetcher.fluid.io/image')],
  });
});

test.for([
  [{ sleep: { seconds: 5 } }, { ms: 5000 }],
  [{ sleep: { seconds: 500 } }, { ms: 30_000 }],
  [
    { httpGet: { port: 'admin', path: 'drain', httpHeaders: [] } },
    { stop: { request: { method: 'GET', port: 15_000, path: '/drain' } } },
  ],
  [{ httpGet: { port: 80, host: 'example.com', path: '/', httpHeaders: [] } }, undefined],
])('the hook %j comes first as %j', ([preStop, hook]) => {
  expect(
    courseFor({ name: 'istio-proxy', ports: [{ name: 'admin', containerPort: 15_000 }], lifecycle: { preStop } }),
  ).toMatchObject({ hook });
});

test('a port that may come from envFrom is named as the cause, unless the spec gives one', () => {
  const proxy = { name: 'cloud-sql-proxy', envFrom: [{}] };
  expect(courseFor(proxy).advice[0]).toContain('cannot read a CSQL_PROXY_ADMIN_PORT');
  expect(courseFor({ ...proxy, args: ['--admin-port=9092'] }).advice).toHaveLength(1);
});
