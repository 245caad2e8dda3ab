import { readFileSync } from 'node:fs';
import { SERVICE_NAMES } from '@podtender/manifests';
import { expect, test } from 'vitest';
import { GUARDS, sourceWithout } from './guards.ts';

// The diagnoser only reads, so no guarantee rests on it.
test.for(SERVICE_NAMES.filter((name) => name !== 'diagnoser'))(
  'the guard that a run takes out of %s is still in its source',
  (service) => {
    expect(sourceWithout(GUARDS[service])).not.toBe(readFileSync(GUARDS[service].file, 'utf8'));
  },
);
