import { expect, test } from 'vitest';
import { controllerSchema, judgeController, typeOf } from './controllers.ts';

const owner = { apiVersion: 'example.com/v1', kind: 'Canary', name: 'web', uid: 'u' };
const ready = [{ type: 'Ready', status: 'True' }];

test.for([
  ['a healthy Argo Rollout', { observedGeneration: '2', phase: 'Healthy' }, 'done'],
  ['one that has not seen its last change', { observedGeneration: '1', phase: 'Healthy' }, 'busy'],
  ['one that is paused at its last step', { phase: 'Paused' }, 'busy'],
  ['one that is degraded', { phase: 'Degraded' }, 'busy'],
  ['one that was aborted, and is available on its old pods', { abort: true, conditions: ready }, 'busy'],
  ['a Flagger canary that is promoting', { phase: 'Promoting' }, 'busy'],
  [
    'a Knative Service on its latest revision',
    { conditions: ready, latestReadyRevisionName: 'b', traffic: [{ revisionName: 'b' }] },
    'done',
  ],
  [
    'one that still routes to an older',
    { conditions: ready, latestReadyRevisionName: 'b', traffic: [{ revisionName: 'a' }] },
    'busy',
  ],
  ['a controller that only counts its pods', { replicas: 2, updatedReplicas: 2, readyReplicas: 2 }, 'done'],
  ['one with no status', undefined, 'unknown'],
  ['one with a status of another shape', { phase: 3, conditions: 'none' }, 'unknown'],
])('%s', ([, status, state]) => {
  const found = controllerSchema.parse({ metadata: { name: 'web', uid: 'u', generation: 2 }, status });
  expect(judgeController(owner, found).state).toBe(state);
});

test('one that cannot be read is unknown, and the permission is named', () => {
  expect(judgeController(owner, undefined)).toMatchObject({
    state: 'unknown',
    why: expect.stringContaining('canaries of example.com/v1'),
  });
  expect(['Rollout', 'Gateway', 'Mesh'].map((kind) => typeOf({ ...owner, kind }).plural)).toEqual([
    'rollouts',
    'gateways',
    'meshes',
  ]);
});
