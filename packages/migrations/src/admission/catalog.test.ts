import { expect, test } from 'vitest';
import { Catalog } from './catalog.ts';

const migrator = (name, selector) => ({ metadata: { namespace: 'shop', name, uid: name }, spec: { selector } });
const namesFor = (catalog, labels) => catalog.selecting('shop', labels).map(({ metadata }) => metadata.name);

test('a pod finds every Migrator that selects it, whatever the form of the selector', () => {
  const catalog = new Catalog([
    migrator('two-labels', { matchLabels: { app: 'web', tier: 'front' } }),
    migrator('expression', { matchExpressions: [{ key: 'app', operator: 'Exists' }] }),
    migrator('all', {}),
    migrator('none', undefined),
  ]);
  expect(namesFor(catalog, { tier: 'front', app: 'web' })).toEqual(['all', 'expression', 'two-labels']);
  expect(namesFor(catalog, { app: 'web' })).toEqual(['all', 'expression']);
  expect(namesFor(catalog, undefined)).toEqual(['all']);
});

test('a changed selector replaces the old one, and the last Migrator takes its namespace along', () => {
  const [before, after] = ['web', 'api'].map((app) => migrator('db', { matchLabels: { app } }));
  const catalog = new Catalog([before]);
  catalog.replace(before, after);
  expect([namesFor(catalog, { app: 'web' }), namesFor(catalog, { app: 'api' })]).toEqual([[], ['db']]);
  catalog.replace(after, undefined);
  expect(catalog.namespaces).toEqual([]);
});
