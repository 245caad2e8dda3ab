import { expect, test } from 'vitest';
import { kubectl } from './finding.ts';

test('a name that looks like a flag stays an argument of the command that is printed', () => {
  expect(
    kubectl('create secret', 'generic', { namespace: 'shop', name: '--context=other' }, '--from-literal=a=b'),
  ).toBe('  kubectl create secret generic -n shop --from-literal=a=b -- --context=other');
});
