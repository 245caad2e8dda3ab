// The objects that a user names.
import { isNamespaced, KIND_NAMES, kindOf, type AnyTarget, type Kind } from '@podtender/diagnosis';
import { discoverBySpelling, type Kube } from '@podtender/kube';
import { EXIT, Failure } from '../exit.ts';

const NAME = /^[a-z0-9]([-.:a-z0-9]*[a-z0-9])?$/;

export interface TypedName {
  type: string;
  name: string;
}

/** Takes `web-0`, `job etl`, and `job/etl deploy/web`. `verb` is the command's, for the error. */
export function parseNames(words: string[], verb: string): TypedName[] {
  const isOne = words.length === 2 && !words.some((word) => word.includes('/'));
  return (isOne ? [words.join('/')] : words).map((word) => {
    const parts = word.split('/');
    const [type = '', name = '', ...more] = parts.length === 1 ? ['pod', ...parts] : parts;
    if (/^[a-z][-.\w]*$/i.test(type) && NAME.test(name) && more.length === 0) return { type, name };
    throw new Failure(`cannot ${verb} "${word}"; name a pod, or KIND/NAME such as deploy/web`, EXIT.usage);
  });
}

export async function resolveName({ type, name }: TypedName, namespace: () => string, kube: Kube): Promise<AnyTarget> {
  const kind = kindOf(type);
  if (kind) return { kind, name, namespace: isNamespaced(kind) ? namespace() : undefined };
  const found = await discoverBySpelling(kube, type);
  if (!found) throw new Failure(`the cluster has no kind "${type}"; see: kubectl api-resources`, EXIT.usage);
  return { kind: found.kind.toLowerCase(), type: found, name, namespace: found.namespaced ? namespace() : undefined };
}

/** Takes `deploy,sts`. */
export function parseKinds(words: string[]): Kind[] {
  return words
    .flatMap((word) => word.split(','))
    .map((word) => {
      const kind = kindOf(word);
      if (kind) return kind;
      const problem = `with -l or --all, name kinds or nothing; "${word}" is none of ${KIND_NAMES.join(', ')}`;
      throw new Failure(problem, EXIT.usage);
    });
}
