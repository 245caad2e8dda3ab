import { parseSelector, sharingLists } from '@podtender/kube';
import { expect, test } from 'vitest';
import { MIGRATION_POD } from './api/names.ts';
import { JOB_RELEASE } from './job/run.ts';
import { readSnapshot } from './read.ts';

const named = (name, more) => ({ metadata: { name, namespace: 'shop', uid: name, ...more } });
const job = (name, annotations) => ({
  ...named(name, { annotations }),
  spec: { template: { spec: { containers: [] } } },
});
const pod = (name, labels) => ({ ...named(name, { labels }), spec: { containers: [] } });

test("many Migrators share one list of their Jobs' pods, and each gets its own, also from migrations-operator", async () => {
  const objects = [
    ...['a', 'b', 'operators'].map((name) => named(name)),
    ...['a', 'b'].map((name) => job(`${name}-migrations`, { [JOB_RELEASE]: 'v1' })),
    job('operators-migrations', {}),
  ];
  const pods = [
    ...['a', 'b'].map((name) => pod(`of-${name}`, { 'job-name': `${name}-migrations`, [MIGRATION_POD]: name })),
    pod('of-operators', { 'job-name': 'operators-migrations' }),
  ];
  const selectors = [];
  const server = {
    get: async (path, schema) => {
      const found = objects.find(({ metadata }) => path.endsWith(`/${metadata.name}`));
      return found && schema.parse(found);
    },
    list: async ({ path, labelSelector = '' }, select) => {
      if (!path.endsWith('/pods')) return [];
      selectors.push(labelSelector);
      return pods.filter(({ metadata }) => parseSelector(labelSelector)(metadata.labels)).map(select);
    },
  };
  const reads = sharingLists(server, ({ labelSelector }) => labelSelector === MIGRATION_POD);
  for (const name of ['a', 'b', 'operators']) {
    const snapshot = await readSnapshot(reads, { namespace: 'shop', name }, new AbortController().signal, {
      many: true,
    });
    expect(snapshot.jobPods.map(({ metadata }) => metadata.name)).toEqual([`of-${name}`]);
  }
  expect(selectors).toEqual([MIGRATION_POD, 'job-name=operators-migrations']);
});
