import { defineService } from '@podtender/runtime';
import { loadService } from '../../support/in-process.ts';

/** Starts a service that does only what `setUp` declares, with the name and the permissions of a real one. */
export async function startAs(testEnv, name, setUp, flags) {
  const real = await loadService(name);
  return testEnv.start(defineService({ ...real, setUp }), flags);
}
