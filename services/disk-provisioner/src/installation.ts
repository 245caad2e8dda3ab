import { randomUUID } from 'node:crypto';
import { CachedCall } from '@podtender/async/cached-call';
import { CONFIG_MAPS, pathOf, unless, type Kube } from '@podtender/kube';
import * as z from 'zod';

const NAME = 'podtender-disks';

const storedSchema = z.object({
  data: z.object({
    installation: z
      .string()
      .trim()
      .regex(/^[\w-]+$/),
  }),
});

/** The id that marks this installation's accounts and blobs. A deleted ConfigMap is recreated with the last id seen. */
export function installationId(kube: Kube, namespace: string): CachedCall<string> {
  const path = pathOf(CONFIG_MAPS, namespace, NAME);
  let installation: string = randomUUID();
  const store = async (): Promise<z.infer<typeof storedSchema>> => {
    const body = { metadata: { name: NAME }, immutable: true, data: { installation } };
    await unless(kube.send({ method: 'POST', path: pathOf(CONFIG_MAPS, namespace), body }), 409);
    return kube.read({ path }, storedSchema);
  };
  return new CachedCall(async () => {
    ({ installation } = ((await kube.get(path, storedSchema)) ?? (await store())).data);
    return installation;
  });
}
