// The objects that a user names.
import { isNamespaced, KIND_NAMES, kindOf, type Kind, type Target } from '@podtender/diagnosis';
import { EXIT, Failure } from '../exit.ts';

const NAME = /^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$/;

/** Takes `web-0`, `job/etl` and `job etl`. `verb` and `kinds` are the command's, for the error. */
export function parseTarget(words: string[], verb = 'explain', kinds: Kind[] = KIND_NAMES): Omit<Target, 'namespace'> {
  const parts = words.flatMap((word) => word.split('/'));
  const [type = '', name = '', ...more] = parts.length === 1 ? ['pod', ...parts] : parts;
  const kind = kindOf(type);
  if (kind && kinds.includes(kind) && NAME.test(name) && more.length === 0) return { kind, name };
  throw new Failure(
    `cannot ${verb} "${words.join(' ')}"; name one pod, or KIND/NAME with one of ${kinds.join(', ')}`,
    EXIT.usage,
  );
}

/** Takes `deploy,sts`. */
export function parseKinds(words: string[]): Kind[] {
  return words
    .flatMap((word) => word.split(','))
    .map((word) => {
      const kind = kindOf(word);
      if (kind) return kind;
      throw new Failure(`with -l, name kinds or nothing; "${word}" is none of ${KIND_NAMES.join(', ')}`, EXIT.usage);
    });
}

export function placed({ kind, name }: Omit<Target, 'namespace'>, namespace: () => string): Target {
  return { kind, name, namespace: isNamespaced(kind) ? namespace() : undefined };
}
