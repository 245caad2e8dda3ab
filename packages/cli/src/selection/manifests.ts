// The objects of manifests, from files or from kustomize.
import { resolve } from 'node:path';
import { isNamespaced, kindOf, type AnyTarget, type Explanation } from '@podtender/diagnosis';
import { discoverKind, readingOnce, type KubeReads } from '@podtender/kube';
import { EXIT, Failure } from '../exit.ts';
import { MAX_INPUT_MIB, parseManifests, type Input, type InputObject } from '../manifest-files.ts';
import { checkCount, keyOf, labelOf, withFinding, type Members } from './selection.ts';

const KUSTOMIZE_TIMEOUT_MS = 120_000;

export async function kustomized(folder: string): Promise<Input> {
  // Imported lazily, since execa would slow the start of every other `explain` and `wait`.
  const { execa } = await import('execa');
  const { stdout, stderr, code, failed, isMaxBuffer, shortMessage } = await execa(
    'kubectl',
    ['kustomize', resolve(folder)],
    { reject: false, stdin: 'ignore', timeout: KUSTOMIZE_TIMEOUT_MS, maxBuffer: MAX_INPUT_MIB * 2 ** 20 },
  );
  if (code === 'ENOENT')
    throw new Failure('-k needs kubectl on your PATH; or pipe the manifests into `-f -`', EXIT.usage);
  if (isMaxBuffer) throw new Failure(`${folder} renders to more than ${MAX_INPUT_MIB} MiB`, EXIT.usage);
  if (failed) throw new Failure(`kubectl kustomize ${folder} failed: ${stderr || (shortMessage ?? '')}`, EXIT.usage);
  return parseManifests(Buffer.from(stdout), folder);
}

function apiVersionOf({ body }: InputObject): string {
  const [, value] = Object.entries(body).find(([key]) => key.toLowerCase() === 'apiversion') ?? [];
  return typeof value === 'string' ? value.trim().toLowerCase() : '';
}

/** Undefined when the cluster lacks its kind. */
async function targetOf(object: InputObject, fallback: string, reads: KubeReads): Promise<AnyTarget | undefined> {
  const { kind, name, namespace = fallback } = object;
  const apiVersion = apiVersionOf(object);
  const [, group] = apiVersion.split('/').reverse();
  // Include the group, so that Knative's Service is not taken for Kubernetes' own.
  const known = kindOf(group ? `${kind}.${group}` : kind);
  if (known) return { kind: known, name, namespace: isNamespaced(known) ? namespace : undefined };
  const type = /^([-.a-z0-9]+\/)?v\d\w*$/.test(apiVersion) ? await discoverKind(reads, apiVersion, kind) : undefined;
  return type && { kind, type, name, namespace: type.namespaced ? namespace : undefined };
}

function unknownKind(object: InputObject): Explanation {
  const kind = `${object.body.kind} in ${apiVersionOf(object) || 'no apiVersion'}`;
  const why = `The cluster has no kind ${kind}, which ${labelOf(object)} of ${object.source} is.`;
  const next = ['Install its CustomResourceDefinition, or correct its kind and apiVersion.'];
  return withFinding(object, { cause: 'unknown-kind', why, next, root: kind });
}

function unreadable(problem: string, index: number): Explanation {
  const next = ['Correct it. Whatever it holds has not been looked at.'];
  return withFinding(
    { kind: 'document', name: `${index + 1}` },
    { cause: 'manifest-unreadable', why: `${problem}.`, next },
  );
}

/** An object with only a generateName has another name in the cluster, and is left out. */
export async function membersOf({ objects, problems }: Input, namespace: string, reads: KubeReads): Promise<Members> {
  checkCount(objects.length);
  const cached = readingOnce(reads);
  const named = objects.filter(({ body }) => body.metadata.name !== undefined);
  const resolved = await Promise.all(
    named.map(async (object) => ({ object, target: await targetOf(object, namespace, cached) })),
  );
  const targets = new Map(
    resolved.flatMap(({ target }) =>
      target ? [[keyOf(target) + (target.type?.apiVersion ?? ''), target] as const] : [],
    ),
  );
  return {
    members: [...targets.values()].map((target) => ({ target, ifAbsent: 'fault' })),
    given: [
      ...problems.map(unreadable),
      ...resolved.flatMap(({ object, target }) => (target ? [] : unknownKind(object))),
    ],
  };
}
