import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Programs } from '@podtender/programs';
import { parseAllDocuments } from 'yaml';
import { cluster } from './fixtures.ts';
import { execute } from './test-env.ts';

const env = { KUBECONFIG: cluster.kubeconfig, HOME: cluster.dir };

export const helm = (...args) => execute(new Programs().path('helm'), args, { env, timeout: 400_000 });
export const kubectl = (...args) => execute(new Programs().path('kubectl'), args, { env });

export function scratchFile(content) {
  const file = join(cluster.dir, `${randomUUID()}.yaml`);
  writeFileSync(file, typeof content === 'string' ? content : JSON.stringify(content));
  return file;
}

export async function succeeds(running) {
  const { code, stdout, stderr } = await running;
  if (code !== 0) throw new Error(`exit ${code}: ${stderr}${stdout}`);
  return stdout;
}

export function template(values, namespace = 'ops', ...flags) {
  return helm(
    'template',
    'podtender',
    'deploy/chart',
    '--namespace',
    namespace,
    '--values',
    scratchFile(values),
    ...flags,
  );
}

export async function render(values = {}, ...flags) {
  const objects = parseAllDocuments(await succeeds(template(values, 'ops', ...flags))).flatMap(
    (document) => document.toJS() ?? [],
  );
  const all = (kind) => objects.filter((object) => object.kind === kind);
  const one = (kind, name) => all(kind).find(({ metadata }) => metadata.name.endsWith(name));
  const workloads = [...all('Deployment'), ...all('StatefulSet')];
  const envOf = (name) =>
    Object.fromEntries(
      one('Deployment', name).spec.template.spec.containers[0].env.map((each) => [
        each.name,
        each.value ?? each.valueFrom,
      ]),
    );
  return { objects, all, one, envOf, pods: workloads.map(({ spec }) => spec.template) };
}
