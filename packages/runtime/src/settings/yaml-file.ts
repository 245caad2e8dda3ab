import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { messageOf, readSmallFile } from '@podtender/async';
import { firstIssue } from '@podtender/contracts';
import { isScalar, LineCounter, parseAllDocuments, visit, type Document, type Node } from 'yaml';
import * as z from 'zod';
import { readableFile } from './types.ts';

/** As much as a ConfigMap holds. */
const MAX_FILE_MIB = 1;
const QUOTE_IT = 'put the value in quotes';

/** Decodes as UTF-8 unless a byte order mark says otherwise, since Windows tools save UTF-16. */
export function decodeText(bytes: Uint8Array): string {
  return legacyHookDecode(bytes);
}

/** Keeps each scalar as it was typed, so that `0755` is not 755. Throws if YAML took text for an alias or a tag. */
function keepAsTyped(document: Document, lines: LineCounter): void {
  const refuse = (node: Node, problem: string): never => {
    throw new Error(`line ${lines.linePos(node.range?.[0] ?? 0).line}: ${problem}`);
  };
  const anchors = new Set<string | undefined>();
  visit(document, { Value: (_, { anchor }) => void anchors.add(anchor) });
  visit(document, {
    Alias: (_, node) =>
      void (anchors.has(node.source) || refuse(node, `YAML takes *${node.source} for an alias; ${QUOTE_IT}`)),
    // Finds duplicate keys. The parser's own check takes quadratic time.
    Map(_, node) {
      const keys = new Set<unknown>();
      for (const { key } of node.items) {
        if (!isScalar(key)) continue;
        if (keys.has(key.value)) refuse(key, `the key ${String(key.source)} is given twice`);
        keys.add(key.value);
      }
    },
    Scalar(place, node) {
      const { tag, anchor, value, source = '' } = node;
      if (source.includes('\uFFFD') || (source.includes('\0') && node.type !== 'QUOTE_DOUBLE'))
        refuse(node, 'it has bytes that are not text; save the file as UTF-8');
      if (tag && !tag.startsWith('tag:yaml.org,2002:')) refuse(node, `YAML takes ${tag} for a tag; ${QUOTE_IT}`);
      if (anchor && source === '' && value === null) refuse(node, `YAML takes &${anchor} for an anchor; ${QUOTE_IT}`);
      const isWordOfList = typeof place === 'number' && source !== '';
      if (typeof value === 'number' || typeof value === 'boolean' || (value === null && isWordOfList))
        node.value = source;
    },
  });
}

/** Each document is one entry or a list of them. */
function readEntries(path: string): unknown[] {
  // Text that was copied from a web page may have non-breaking spaces.
  const text = decodeText(readSmallFile(path, MAX_FILE_MIB, 'a file of settings'))
    .replace(/\r\n?/g, '\n')
    .replaceAll('\u00a0', ' ');
  const lineCounter = new LineCounter();
  return parseAllDocuments(text, { merge: true, uniqueKeys: false, prettyErrors: false, lineCounter }).flatMap(
    (document): unknown => {
      const [error] = document.errors;
      if (error) {
        const { line, col } = lineCounter.linePos(error.pos[0]);
        const remedy = /^ *\t/m.test(text)
          ? 'indent with spaces, and not tabs'
          : `if that is meant as text, ${QUOTE_IT}`;
        throw new Error(`${error.message.slice(0, 200)} at line ${line}, column ${col}; ${remedy}`);
      }
      keepAsTyped(document, lineCounter);
      const value: unknown = document.toJS();
      return value ?? [];
    },
  );
}

/** Accepts `LabelSelector` or `label_selector` for `labelSelector`, and treats a key with no value as absent. */
export function withLenientKeys<T extends z.ZodObject>(schema: T): z.ZodType<z.output<T>> {
  const plain = (key: string): string => key.toLowerCase().replace(/[-_]/g, '');
  const known = new Map(Object.keys(schema.shape).map((key) => [plain(key), key]));
  return z.preprocess((value) => {
    if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
    const given = Object.entries(value).filter(([, each]) => each !== null);
    return Object.fromEntries(given.map(([key, each]) => [known.get(plain(key)) ?? key, each]));
  }, schema);
}

/** Lenient about how a key is written, and strict about which keys there are. */
export function lenientObject<S extends z.ZodRawShape>(shape: S): z.ZodType<z.output<z.ZodObject<S>>> {
  return withLenientKeys(z.strictObject(shape));
}

/** The type of a setting that names a YAML or JSON file of entries. */
export function yamlFileOf<T>(entry: z.ZodType<T>): z.ZodType<T[], string> {
  return readableFile.transform((path, context) => {
    try {
      return readEntries(path).map((value, index) => {
        const checked = entry.safeParse(value);
        if (!checked.success) throw new Error(`entry ${index + 1}: ${firstIssue(checked.error)}`);
        return checked.data;
      });
    } catch (error) {
      context.addIssue({ code: 'custom', message: messageOf(error) });
      return z.NEVER;
    }
  });
}
