import { fileURLToPath } from 'node:url';
import { CLUSTER_SERVICES, SERVICE_NAMES } from '@podtender/manifests/catalog';
import type { Service } from '@podtender/runtime/host';
import * as z from 'zod';
import { EXIT, Failure } from './exit.ts';

/** The command line and the services are bundled into `lib/`, beside `podtender.mjs`. */
export const DIST_DIR: string = fileURLToPath(new URL('..', import.meta.url));

const bundleSchema = z.object({ default: z.custom<Service>((value) => typeof value === 'object') });

/** Only the services that are named are loaded, which is what keeps a pod small. */
export async function loadService(name: string): Promise<Service> {
  return bundleSchema.parse({ ...(await import(new URL(`${name}.mjs`, import.meta.url).href)) }).default;
}

/** Takes names, lists of them with commas, `all` and `none`. */
export function parseServices(given: string[], all: readonly string[] = CLUSTER_SERVICES): string[] {
  const names = given.flatMap((each) => each.toLowerCase().split(',')).map((name) => name.trim());
  const unknown = names.find((name) => ![...SERVICE_NAMES, 'all', 'none'].includes(name));
  if (unknown !== undefined) {
    throw new Failure(`there is no service "${unknown}"; there are ${SERVICE_NAMES.join(', ')}`, EXIT.usage);
  }
  return SERVICE_NAMES.filter((name) => names.includes(name) || (names.includes('all') && all.includes(name)));
}
