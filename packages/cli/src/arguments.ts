const LEADING = /^(--(context|kubeconfig|namespace|own-namespace|nats-url|timeout)|-n)$/;
const LEADING_WITH_VALUE = /^(--(context|kubeconfig|namespace|own-namespace|nats-url|timeout)=|-n.)/;

/** Moves leading flags behind the command, since kubectl allows them in front: `podtender --context prod get pods`. */
export function commandFirst(words: string[]): string[] {
  let start = 0;
  for (let word; (word = words[start] ?? '') && (LEADING.test(word) || LEADING_WITH_VALUE.test(word));) {
    start += LEADING.test(word) ? 2 : 1;
  }
  const [flags, rest] = [words.slice(0, start), words.slice(start)];
  // Insert them before the command's own flags, so that those win, and after operands such as `run`'s service names.
  const at = rest.findIndex((word) => word.startsWith('-'));
  return rest.length === 0 ? words : rest.toSpliced(at === -1 ? rest.length : at, 0, ...flags);
}
