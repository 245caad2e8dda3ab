import { expect, test } from 'vitest';
import { busSettings, duration, listOf, namespaceName, parseSettings, setting, toggle } from '../settings.ts';

const shape = {
  natsUrl: busSettings.natsUrl,
  stopTimeout: duration('1m', ''),
  dryRun: toggle(''),
  namespaces: setting(listOf(namespaceName), { fallback: '', help: '' }),
};

test('a flag beats its variable, which beats the alias and the default', () => {
  const env = {
    PODTENDER_STOP_TIMEOUT: '2s',
    PODTENDER_NATS_URL: 'own:1',
    NATS_URL: 'alias:1',
    PODTENDER_DRY_RUN: 'TRUE',
  };
  expect(parseSettings(shape, ['--stop-timeout', '3s'], env)).toEqual({
    natsUrl: 'own:1',
    stopTimeout: 3000,
    dryRun: true,
    namespaces: [],
  });
  expect(parseSettings(shape, ['--dry-run=false'], { ...env, PODTENDER_NATS_URL: '' })).toMatchObject({
    natsUrl: 'alias:1',
    stopTimeout: 2000,
    dryRun: false,
  });
  expect(parseSettings(shape, ['--dry-run', '--namespaces=a, b,a,'], {})).toEqual({
    stopTimeout: 60_000,
    dryRun: true,
    namespaces: ['a', 'b'],
  });
});

test.for([
  [['--stop-timeout'], '--stop-timeout (PODTENDER_STOP_TIMEOUT): it needs a value'],
  [['--stop-timeout', '--dry-run'], 'it needs a value'],
  [['--stop-timeout=0s'], 'expected a duration'],
  [['--stop-timeout=30d'], 'to 24d'],
  [['--dry-run', 'false'], 'unexpected argument "false"'],
  [['--namespaces=a,B\n'], '--namespaces (PODTENDER_NAMESPACES): "a,B\\n": expected the name of a namespace'],
])('%j is refused', ([argv, message]) => expect(() => parseSettings(shape, argv, {})).toThrow(message));
