// Fills the Secrets that the chart leaves empty so that it renders the same each time. It runs before the watcher
// starts, and from a CronJob. Concurrent runs are safe, since each write carries a resourceVersion.
import { isDeepStrictEqual } from 'node:util';
import { Kube, pathOf, SECRETS, unless } from '@podtender/kube';
import * as z from 'zod';
import { print } from '../output.ts';
import { renewed, type PemFiles } from './certificates.ts';

export interface PrepareOptions {
  namespace: string;
  /** The start of the Secrets' names. */
  name: string;
  hosts?: string;
  lifetime: number;
  /** The key under which NATS_READER_PASSWORD is stored, in a Secret of its own. */
  reader?: string;
}

const TRIES = 5;
const secretSchema = z.looseObject({ data: z.record(z.string(), z.base64()).default({}) });

function recoded(data: PemFiles, from: BufferEncoding, to: BufferEncoding): PemFiles {
  return Object.fromEntries(Object.entries(data).map(([key, text]) => [key, Buffer.from(text, from).toString(to)]));
}

async function fill(
  kube: Kube,
  { namespace, name }: { namespace: string; name: string },
  change: (present: PemFiles) => PemFiles | Promise<PemFiles>,
): Promise<PemFiles> {
  const path = pathOf(SECRETS, namespace, name);
  for (let tries = 0; tries < TRIES; tries++) {
    const secret = await kube.get(path, secretSchema);
    if (!secret) throw new Error(`there is no Secret ${namespace}/${name}; apply the chart again, which makes it`);
    const present = recoded(secret.data, 'base64', 'utf8');
    const wanted = await change(present);
    if (isDeepStrictEqual(wanted, present)) return wanted;
    const body = { ...secret, data: recoded(wanted, 'utf8', 'base64') };
    if (!(await unless(kube.send({ method: 'PUT', path, body }), 409))) continue;
    print(`updated the Secret ${name}`);
    return wanted;
  }
  throw new Error(`the Secret ${namespace}/${name} keeps changing; stop whatever else writes to it`);
}

export async function prepare({ namespace, name, hosts, lifetime, reader }: PrepareOptions): Promise<void> {
  // With no kubeconfig, it acts as its pod's ServiceAccount.
  const kube = new Kube({ name: 'podtender', retries: TRIES });
  const password = process.env.NATS_READER_PASSWORD;
  try {
    if (hosts) {
      const wanted = { hosts: hosts.split(','), lifetimeMs: lifetime, now: Date.now() };
      const files = await fill(kube, { namespace, name: `${name}-tls` }, (present) => renewed(present, wanted));
      await fill(kube, { namespace, name: `${name}-ca` }, () => ({ 'ca.crt': files['ca.crt'] ?? '' }));
    }
    if (reader && password) await fill(kube, { namespace, name: `${name}-reader` }, () => ({ [reader]: password }));
  } finally {
    kube.close();
  }
}
