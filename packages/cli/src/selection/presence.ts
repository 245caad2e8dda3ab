// Most objects of a release, such as a ConfigMap or a Role, have no status. They only have to be there.
import { explanation, typeOf, type AnyTarget, type Explanation } from '@podtender/diagnosis';
import { isApiError, pathOf, type Kube } from '@podtender/kube';

const WITH_CONDITIONS = /^(apiextensions|apiregistration|gateway\.networking|snapshot\.storage)\.k8s\.io\//;

export function hasNoStatus({ type }: AnyTarget): boolean {
  const isKubernetes = type !== undefined && /^(v1$|[a-z]+\/|[.a-z]+\.k8s\.io\/)/.test(type.apiVersion);
  return isKubernetes && !WITH_CONDITIONS.test(type.apiVersion);
}

/**
 * Undefined if the object is missing. A 403 counts as present: a pipeline often may not read Secrets, and a pod reports
 * any that it lacks.
 */
export async function presenceOf(target: AnyTarget, kube: Kube, signal: AbortSignal): Promise<Explanation | undefined> {
  const found = (state: string): Explanation => explanation(target.kind, target, { findings: [], state }, Date.now());
  try {
    await kube.send({ path: pathOf(typeOf(target), target.namespace, target.name), signal });
    return found('it exists');
  } catch (error) {
    if (!isApiError(error, 403, 404)) throw error;
    return error.code === 403 ? found('you may not read it, and it has no status to wait for') : undefined;
  }
}
