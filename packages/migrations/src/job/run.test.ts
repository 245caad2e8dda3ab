import { describe, expect, it } from 'vitest';
import { runOf } from './run.ts';

const JOB = { metadata: { name: 'db-migrations', uid: 'job' }, spec: { template: { spec: { containers: [] } } } };
const EXITED = { terminated: { exitCode: 0 } };

function phaseWith({ reason = 'PodCompleted', phase = 'Running', sidecar = EXITED, metadata = {} }) {
  const pod = {
    metadata: { name: 'db-migrations-x', ownerReferences: [{ uid: 'job' }], ...metadata },
    spec: { nodeName: 'node', containers: [{ name: 'migrations' }] },
    status: {
      phase,
      conditions: [{ type: 'ContainersReady', status: 'False', reason }],
      initContainerStatuses: [{ name: 'proxy', state: sidecar }],
      containerStatuses: [{ name: 'migrations', state: EXITED }],
    },
  };
  return runOf(JOB, [pod], [], 0).phase;
}

describe('a migration whose Job has not ended yet', () => {
  it('has succeeded once the kubelet calls its pod completed', () => {
    expect(phaseWith({})).toBe('succeeded');
  });

  it.each([
    ['a sidecar still runs', { sidecar: { running: {} } }],
    ['the kubelet is failing the pod, as for its deadline', { reason: 'PodFailed' }],
    ['the pod has failed', { phase: 'Failed' }],
    ['the pod is being deleted', { metadata: { deletionTimestamp: '2026-01-01T00:00:00Z' } }],
  ])('has not succeeded by its exit code 0 while %s', (_, pod) => {
    expect(phaseWith(pod)).toBe('running');
  });
});
