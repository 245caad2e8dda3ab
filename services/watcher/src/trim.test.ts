import { expect, test } from 'vitest';
import { resourceEntrySchema, watchedResources } from './resources.ts';
import { trimmerFor } from './trim.ts';

function trim(entry, raw) {
  const [{ allowList }] = watchedResources([], [resourceEntrySchema.parse(entry)]);
  return JSON.parse(JSON.stringify(trimmerFor(allowList, { apiVersion: 'v1', kind: 'Kind' })(raw)));
}

test('a path passes through arrays, and keeps the nesting', () => {
  const raw = {
    metadata: { name: 'a', finalizers: ['x'] },
    spec: { ports: [{ port: 1, name: 'n' }, { name: 'm' }], other: 1 },
  };
  expect(trim({ resource: 'services', fields: ['.spec.ports[*].port', 'spec.absent.deep'] }, raw)).toEqual({
    apiVersion: 'v1',
    kind: 'Kind',
    metadata: { name: 'a' },
    spec: { ports: [{ port: 1 }, {}] },
  });
});

test('even a whole subtree loses env, commands, managedFields and unlisted annotations, but keeps labels of those names', () => {
  const secret = {
    env: [{ value: 'hunter2' }],
    command: ['hunter2'],
    args: ['hunter2'],
    lifecycle: { preStop: { exec: { command: ['hunter2'] } } },
  };
  const metadata = {
    labels: { env: 'prod' },
    annotations: { note: 'hunter2', 'team/owner': 'data' },
    managedFields: ['hunter2'],
  };
  const kept = trim(
    { resource: 'deployments.apps', fields: ['spec', 'metadata'], annotations: ['team/*'] },
    { metadata, spec: { template: { metadata, spec: { containers: [{ name: 'app', ...secret }] } } } },
  );
  expect(JSON.stringify(kept)).not.toContain('hunter2');
  expect(kept.metadata).toEqual({ labels: { env: 'prod' }, annotations: { 'team/owner': 'data' } });
  expect(kept.spec.template.metadata).toEqual({ labels: { env: 'prod' } });
});

test("no pattern lets in kubectl's copy of the whole object", () => {
  const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': 'hunter2', other: 'fine' };
  expect(trim({ resource: 'pods', annotations: ['*'] }, { metadata: { annotations } }).metadata.annotations).toEqual({
    other: 'fine',
  });
});

test("a Service's selector is kept whole", () => {
  const spec = { selector: { app: 'web', env: 'prod' } };
  expect(trim({ resource: 'services', fields: ['spec'] }, { metadata: {}, spec }).spec).toEqual(spec);
});
