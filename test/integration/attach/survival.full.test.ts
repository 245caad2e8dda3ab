import { describe } from 'vitest';
import { testKilledHolder, testStalledNode } from './support/survival.ts';

describe.concurrent('one writer', () =>
  testStalledNode([
    ['stalled', 'has released it'],
    ...['stalled', 'dead'].flatMap((away) => ['holds it', 'has died too'].map((fate) => [away, fate])),
  ]));

describe('kill -9 of the server and the holder under load', () =>
  testKilledHolder([1, 12, 60].flatMap((files) => ['ext4', 'xfs'].map((fsType) => ({ fsType, files })))));
