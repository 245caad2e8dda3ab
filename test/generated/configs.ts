import { readdirSync } from 'node:fs';
import { SERVICE_NAMES } from '@podtender/manifests';
import { commonSettings, describeSettings } from '@podtender/runtime/settings';
import { loadService } from '../support/in-process.ts';

/** Every folder in services/. Those that the catalog knows keep their order, and new ones come last. */
export const DEFINED = await Promise.all([...new Set([...SERVICE_NAMES, ...readdirSync('services')])].map(loadService));

export const COMMON = describeSettings(commonSettings);

/** Each service's own settings. */
export const OWN = Object.fromEntries(
  DEFINED.map(({ name, settings }) => [
    name,
    describeSettings(settings.shape).filter(({ key }) => !(key in commonSettings)),
  ]),
);
