import { describe } from 'vitest';
import { testKilledServer, testStalledNode } from './support/survival.ts';

describe.concurrent('one writer', () => testStalledNode(['holds it', 'has died too']));

describe('kill -9 of the block server under load', () =>
  testKilledServer(
    [1, 5, 25, 60].flatMap((files) =>
      ['ext4', 'xfs'].map((fsType, index) => ({ fsType, alone: (files + index) % 2 === 0, files })),
    ),
  ));
