import { expect, test } from 'vitest';
import { formatQuantity, parseQuantity } from './quantity.ts';
import { podRequests } from './requests.ts';

test('quantities are read exactly, and written as briefly as is exact', () => {
  expect(['250m', '1.5', '1Ki', '1e3', '2k', '1n', '8Ei', '.5Gi', 'many', ''].map(parseQuantity)).toEqual([
    ...[250n, 1500n, 1_024_000n, 1_000_000n, 2_000_000n, 1n, 2n ** 63n * 1000n, 2n ** 29n * 1000n],
    ...[undefined, undefined],
  ]);
  const written = [
    ['cpu', '1.5'],
    ['cpu', '1024'],
    ['memory', '1536Mi'],
    ['memory', '1G'],
    ['memory', '0'],
  ];
  expect(written.map(([resource, text]) => formatQuantity(resource, parseQuantity(text)))).toEqual([
    '1500m',
    '1024',
    '1536Mi',
    '1000000000',
    '0',
  ]);
});

const asking = (cpu, more) => ({ resources: { requests: { cpu } }, ...more });
const sidecar = (cpu) => asking(cpu, { restartPolicy: 'Always' });

test.for([
  ['containers add up', { containers: [asking('1'), asking('2'), {}] }, 3],
  ['a hungrier init container wins', { containers: [asking('1')], initContainers: [asking('4'), asking('2')] }, 4],
  [
    'a native sidecar adds to the containers',
    { containers: [asking('2')], initContainers: [asking('2'), sidecar('1')] },
    3,
  ],
  [
    'and to the init containers after it',
    { containers: [asking('1')], initContainers: [sidecar('1'), asking('4')] },
    5,
  ],
  [
    "the pod's own request wins, and overhead comes on top",
    { ...asking('6'), containers: [asking('1')], overhead: { cpu: '1' } },
    7,
  ],
])('%s', ([, pod, cpus]) => expect(podRequests(pod).get('cpu')).toBe(BigInt(cpus * 1000)));
