// Keeps the input's secret values out of what `migrations init` prints.
import type { Inventory, Variable } from './inventory.ts';

export const REDACTED = 'REDACTED';

const SECRET_WORD = 'pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|dsn|(?:api|access|private)[_-]?key';
const SECRET_NAME = new RegExp(
  `(${SECRET_WORD}|[_.-]key|salt|auth)$|(password|secret|token)(?!.*(file|path|dir|name)$)`,
  'i',
);
/** Matches a literal value, but not a reference such as `$PASSWORD` or `$(PASSWORD)`. */
const VALUE = String.raw`(?:"(?!\$)[^"]+"|'[^']+'|(?![$"'-])[^\s;&"']+)`;
/** A URL's password, `password=…`, `--password …`, a bearer token, and the passwords of MySQL's client and of curl. */
const SECRET_IN_TEXT = [
  /(:\/\/[^\s:/@]{0,200}:)(?!\$)[^\s/]{1,500}(?=@)/g,
  new RegExp(String.raw`((?:${SECRET_WORD})=|--[\w-]{0,40}(?:${SECRET_WORD}) +|\bbearer +)${VALUE}`, 'gi'),
  new RegExp(String.raw`(\b(?:mysql|mariadb)\b.{0,200}? -p|\bcurl\b.{0,200}? (?:-u|--user) +)${VALUE}`, 'g'),
];
const SECRET_FLAG = new RegExp(String.raw`^--?[\w.-]*(${SECRET_WORD})$`, 'i');

/** A shorter secret could occur inside an ordinary word by chance, so it is redacted only as a whole word. */
const DISTINCTIVE_LENGTH = 12;
/** Values that are not redacted: a Secret that holds a whole environment also has switches and ports. */
const ORDINARY = /^(true|false|yes|no|on|off|\d{1,5}|.{0,2})$/is;

export class Redactor {
  readonly #known: string[];

  constructor({ configs, podSources }: Inventory) {
    const stored = configs.flatMap(({ kind, data }) =>
      [...data].filter(([key]) => kind === 'secret' || SECRET_NAME.test(key)).map(([, value]) => value),
    );
    const literal = podSources
      .flatMap(({ pod: { spec } }) => [...spec.initContainers, ...spec.containers])
      .flatMap(({ env }) => env.flatMap((variable) => (hasSecretName(variable) && variable.value) || []));
    const values = [...stored, ...literal].map((value) => value.trim()).filter((value) => !ORDINARY.test(value));
    const encoded = values.map((value) => Buffer.from(value).toString('base64'));
    this.#known = [...new Set([...values, ...encoded])].sort((a, b) => b.length - a.length);
  }

  text(text: string): string {
    const masked = this.#known.reduce(withoutValue, text);
    return SECRET_IN_TEXT.reduce((result, pattern) => result.replace(pattern, `$1${REDACTED}`), masked);
  }

  /** Redacts a command line, in which a flag's value may be the next word. */
  words(words: string[]): string[] {
    const isFlagValue = (word: string, before = ''): boolean => SECRET_FLAG.test(before) && !/^[-$]/.test(word);
    return words.map((word, index) => (isFlagValue(word, words[index - 1]) ? REDACTED : this.text(word)));
  }

  variable(variable: Variable): Variable {
    if (!variable.value) return variable;
    return { ...variable, value: hasSecretName(variable) ? REDACTED : this.text(variable.value) };
  }
}

function hasSecretName({ name, value = '' }: Variable): boolean {
  return SECRET_NAME.test(name) && !/^(\$\(\w+\)|true|false)$/i.test(value);
}

function withoutValue(text: string, value: string): string {
  if (!text.includes(value)) return text;
  if (value.length >= DISTINCTIVE_LENGTH) return text.replaceAll(value, REDACTED);
  const escaped = value.replace(/[$()*+.?[\\\]^{|}]/g, String.raw`\$&`);
  return text.replace(new RegExp(String.raw`(?<!\w)${escaped}(?!\w)`, 'g'), REDACTED);
}
