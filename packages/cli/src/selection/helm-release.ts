// The objects of a Helm release, from Helm's own record. That record holds the release's values and its rendered
// Secrets, so nothing but its status and its objects' names leaves this file, not even in an error.
import { gunzipSync } from 'node:zlib';
import { explanation, type Explanation } from '@podtender/diagnosis';
import { CONFIG_MAPS, pathOf, SECRETS, unless, type KubeReads } from '@podtender/kube';
import * as z from 'zod';
import { EXIT, Failure } from '../exit.ts';
import { parseManifests } from '../manifest-files.ts';
import { membersOf } from './manifests.ts';
import { withFinding, type Member, type Members, type Selection } from './selection.ts';

const MAX_RECORD_MIB = 64;

const storedSchema = z.object({
  metadata: z.object({ resourceVersion: z.string(), labels: z.object({ version: z.coerce.number() }) }),
  data: z.object({ release: z.string() }),
});
const recordSchema = z.object({
  info: z.object({ status: z.string().regex(/^[-a-z]+$/), last_deployed: z.string() }),
  manifest: z.string().default(''),
  hooks: z
    .array(
      z.object({
        manifest: z.string(),
        events: z.array(z.string()).default([]),
        last_run: z.object({ phase: z.string().default('') }).prefault({}),
      }),
    )
    .nullish(),
});
type HelmRecord = z.infer<typeof recordSchema>;

interface Revision {
  number: number;
  resourceVersion: string;
  /** Gzipped JSON, in base64. */
  encoded: string;
}

async function revisionsOf(name: string, namespace: string, reads: KubeReads): Promise<Revision[]> {
  const inStore = (type: typeof SECRETS): Promise<Revision[]> =>
    reads.list({ path: pathOf(type, namespace), labelSelector: `owner=helm,name=${name}` }, (item) => {
      const { metadata, data } = storedSchema.safeParse(item).data ?? {};
      if (!metadata || !data) return undefined;
      const encoded = type === SECRETS ? Buffer.from(data.release, 'base64').toString() : data.release;
      return { number: metadata.labels.version, resourceVersion: metadata.resourceVersion, encoded };
    });
  const secrets = await unless(inStore(SECRETS), 403);
  // With HELM_DRIVER=configmap, Helm stores its releases in ConfigMaps.
  const found = secrets?.length ? secrets : ((await unless(inStore(CONFIG_MAPS), 403)) ?? []);
  if (secrets ?? found.length > 0) return found;
  throw new Error(
    `you may not list the Secrets of the namespace ${namespace}, in which Helm keeps its releases; use -f or -l`,
  );
}

function decoded({ encoded, number }: Revision, name: string): HelmRecord {
  try {
    const json = gunzipSync(Buffer.from(encoded, 'base64'), { maxOutputLength: MAX_RECORD_MIB * 2 ** 20 });
    return recordSchema.parse(JSON.parse(json.toString()));
  } catch {
    throw new Error(`revision ${number} of the Helm release ${name} is damaged, or larger than ${MAX_RECORD_MIB} MiB`);
  }
}

function statusOf(name: string, namespace: string, revision: number, status: string): Explanation {
  const release = { kind: 'helm', name, namespace };
  const state = `revision ${revision} is ${status}`;
  if (status === 'deployed') return explanation('helm', release, { findings: [], state }, Date.now());
  const why = `Helm's ${state}.`;
  const history = `  helm history -n ${namespace} ${name}`;
  return status.startsWith('pending')
    ? withFinding(release, {
        cause: 'helm-pending',
        why,
        next: ['If no Helm command is still running, roll it back. See:', history],
        passing: true,
      })
    : withFinding(release, { cause: 'helm-failed', why, next: ['For what Helm says, see:', history], final: true });
}

async function membersIn(record: HelmRecord, namespace: string, reads: KubeReads): Promise<Members> {
  const read = async (manifest: string): Promise<Members> => {
    const { objects, problems } = parseManifests(Buffer.from(manifest), 'the release');
    const vague = problems.map(() => "A document of the release's manifest is not a Kubernetes object");
    return membersOf(
      { objects: objects.map((each) => ({ ...each, source: 'the release' })), problems: vague },
      namespace,
      reads,
    );
  };
  // Only hooks that Helm has started count: the others belong to another operation. Tests are no part of a deploy.
  const begun = (record.hooks ?? []).filter(
    ({ events, last_run }) => last_run.phase && !events.some((each) => each.startsWith('test')),
  );
  const hooks = begun.map(async ({ manifest, last_run: { phase } }) =>
    (await read(manifest)).members.map((member): Member =>
      phase === 'Succeeded' ? { ...member, ifAbsent: 'succeeded' } : member,
    ),
  );
  const { members, given } = await read(record.manifest);
  return { members: [...(await Promise.all(hooks)).flat(), ...members], given };
}

/** Pins the revision that is newest at the first read, so that a later rollback is not mistaken for it. */
export function helmRelease(name: string, namespace: string): Selection {
  if (!/^[a-z0-9]([-.a-z0-9]{0,51}[a-z0-9])?$/.test(name))
    throw new Failure(`--helm-release: "${name}" is not the name of a Helm release`, EXIT.usage);
  let known: { revision: Revision; members: Members } | undefined;
  return async (reads) => {
    const all = await revisionsOf(name, namespace, reads);
    if (!known && all.length === 0)
      throw new Error(
        `there is no Helm release "${name}" in the namespace ${namespace}; see: helm list --all-namespaces`,
      );
    const number = known?.revision.number ?? Math.max(...all.map((each) => each.number));
    const revision = all.find((each) => each.number === number);
    if (!revision) return { members: [], given: [statusOf(name, namespace, number, 'uninstalled')] };
    if (revision.resourceVersion === known?.revision.resourceVersion) return known.members;
    const record = decoded(revision, name);
    const { status, last_deployed: began } = record.info;
    const { members, given } = await membersIn(record, namespace, reads);
    const applyingSince = status.startsWith('pending') ? Date.parse(began) : undefined;
    known = {
      revision,
      members: { members, given: [statusOf(name, namespace, number, status), ...given], applyingSince },
    };
    return known.members;
  };
}
