import { SERVICE_NAMES } from '@podtender/contracts';
import { commonSettings, describeSettings } from '@podtender/service/settings';

export const valuesKeyOf = (service) => service.replace(/-(\w)/g, (_, letter) => letter.toUpperCase());

export const COMMON = describeSettings(commonSettings);

/** Each service's own settings. */
export const OWN = Object.fromEntries(
  await Promise.all(
    SERVICE_NAMES.map(async (name) => {
      const { settings } = await import(`../../services/${name}/src/config.ts`);
      return [name, describeSettings(settings).filter(({ key }) => !(key in commonSettings))];
    }),
  ),
);
