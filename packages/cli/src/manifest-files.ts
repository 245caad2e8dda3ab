// Reads Kubernetes objects from files, folders and standard input, as the flag `-f` names them.
import { createReadStream } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf } from '@podtender/async';
import { firstIssue } from '@podtender/contracts';
import { decodeText, withLenientKeys } from '@podtender/runtime/settings';
import { LineCounter, parseAllDocuments, type Document } from 'yaml';
import * as z from 'zod';
import { EXIT, Failure } from './exit.ts';

export const MAX_INPUT_MIB = 16;
const MAX_ENTRIES = 20_000;
const STANDARD_INPUT = '-';
const RENDER_IT = 'render it first, with `helm template`';

/** A lenient schema for part of a manifest, which keeps the fields that `shape` does not name. */
export function fields<S extends z.ZodRawShape>(shape: S): z.ZodType<z.output<z.ZodObject<S, z.core.$loose>>> {
  return withLenientKeys(z.looseObject(shape));
}

/** Accepts an unquoted port or `true` as text. */
export const scalar = z.preprocess(
  (value) => (typeof value === 'number' || typeof value === 'boolean' ? String(value) : value),
  z.string(),
);
export const scalarMap = z.record(z.string(), scalar);

const listSchema = fields({ kind: z.string().regex(/list$/i), items: z.array(z.unknown()) });
const objectSchema = fields({
  kind: z
    .string()
    .trim()
    .regex(/^[\w-]+$/, 'expected a word such as Deployment'),
  metadata: fields({
    name: scalar.optional(),
    generateName: scalar.optional(),
    namespace: scalar.optional(),
    annotations: scalarMap.default({}),
    ownerReferences: z.array(z.unknown()).default([]),
  }),
});

export interface InputObject {
  /** In lower case, as in kubectl's `deployment/web`. */
  kind: string;
  name: string;
  namespace: string | undefined;
  /** The file, or the template that Helm says it has rendered. */
  source: string;
  body: z.infer<typeof objectSchema>;
}

export interface Input {
  objects: InputObject[];
  /** What was skipped, and why. These messages never quote the input, which may hold Secrets. */
  problems: string[];
}

function objectsIn(value: unknown, source: string, place: string): (InputObject | string)[] {
  const items = Array.isArray(value) ? value : listSchema.safeParse(value).data?.items;
  if (items) return items.flatMap((item, index) => objectsIn(item, source, `${place}, item ${index + 1}`));
  const { data: body, error } = objectSchema.safeParse(value);
  if (!body) return [`${place} is not a Kubernetes object (${firstIssue(error)})`];
  const { generateName, name = generateName, namespace } = body.metadata;
  if (!name) return [`${place} has no metadata.name`];
  return [{ kind: body.kind.toLowerCase(), name, namespace: namespace || undefined, source, body }];
}

/** The document as plain JSON, without the nulls that templates leave. Throws on an unknown, circular or huge alias. */
function valueOf(document: Document): unknown {
  const text = JSON.stringify(document.toJS(), (_, value: unknown) => value ?? undefined);
  return text === undefined ? undefined : JSON.parse(text);
}

function textOf(bytes: Uint8Array): string {
  // Files that were joined with `cat` have a byte order mark each, and text from a web page has fences and odd spaces.
  const text = decodeText(bytes)
    .replace(/\r\n?/g, '\n')
    .replace(/^(\uFEFF|%YAML .*|```\w*$)/gm, '')
    .replaceAll('\u00a0', ' ');
  // kubectl and jq write JSON objects back to back, and YAML needs a `---` between them.
  return /^\s*\{\s*"/.test(text) ? text.replace(/\}\n+(?=\{)/g, '$&--- ') : text;
}

/** Parses the `text` between two `---` markers, which begins after `linesBefore` lines of the file. */
function readPart(text: string, file: string, linesBefore: number): (InputObject | string)[] {
  const lineCounter = new LineCounter();
  const lineAt = (offset: number): number => linesBefore + lineCounter.linePos(offset).line;
  const options = { merge: true, uniqueKeys: false, prettyErrors: false, logLevel: 'error', lineCounter } as const;
  const source = /^# Source: (\S+)$/m.exec(text)?.[1] ?? file;
  return parseAllDocuments(text, options).flatMap((document) => {
    const place = `${file}: the document at line ${lineAt(document.contents?.range[0] ?? 0)}`;
    const [error] = document.errors;
    if (error) {
      // The parser's own message may quote a value.
      const cause = `${error.code.toLowerCase().replaceAll('_', ' ')} at line ${lineAt(error.pos[0])}`;
      return `${place} is not valid YAML (${cause})${text.includes('{{') ? `; if it is a template, ${RENDER_IT}` : ''}`;
    }
    try {
      const value = valueOf(document);
      if (value === undefined) return [];
      const isText = !/\uFFFD/.test(JSON.stringify(value));
      return isText ? objectsIn(value, source, place) : `${place} has bytes that are not text; save it as UTF-8`;
    } catch {
      return `${place} has an alias that is unknown, circular or too large, or is nested too deeply`;
    }
  });
}

/** A document that cannot be read becomes a problem, and the others are still read. */
export function parseManifests(bytes: Uint8Array, file: string): Input {
  let lines = 0;
  // Parse each document by itself, or an unclosed quote would swallow the documents after it.
  const parts = textOf(bytes).split(/^(?=---\s)/m);
  const read = parts.flatMap((part) => {
    const before = lines;
    lines += part.split('\n').length - 1;
    return readPart(part, file, before);
  });
  return {
    objects: read.filter((each) => typeof each !== 'string'),
    problems: read.filter((each) => typeof each === 'string'),
  };
}

async function filesIn(root: string, recursive: boolean): Promise<string[]> {
  if (root === STANDARD_INPUT || !(await stat(root)).isDirectory()) return [root];
  const [folders, files]: [string[], string[]] = [[root], []];
  let seen = 0;
  for (const folder of folders) {
    const entries = await readdir(folder, { withFileTypes: true });
    if (entries.some(({ name }) => name === 'Chart.yaml')) throw new Error(`${folder} is a Helm chart; ${RENDER_IT}`);
    if ((seen += entries.length) > MAX_ENTRIES) throw new Error(`it has over ${MAX_ENTRIES} files; name a smaller one`);
    for (const entry of entries.filter(({ name }) => !/^(\.|node_modules$)/.test(name))) {
      if (entry.isDirectory() && recursive) folders.push(join(folder, entry.name));
      else if (!entry.isDirectory() && /\.(ya?ml|json)$/i.test(entry.name)) files.push(join(folder, entry.name));
    }
  }
  return files.sort();
}

/** Stops at the limit, since a pipe has no size to check. */
async function readAtMost(file: string, limit: number): Promise<Buffer> {
  const stream: AsyncIterable<Buffer> = file === STANDARD_INPUT ? process.stdin : createReadStream(file);
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    if ((size += chunk.length) > limit)
      throw new Failure(`the input is larger than ${MAX_INPUT_MIB} MiB; give one application's manifests`, EXIT.usage);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Each path is a file, a folder, or `-` for standard input. */
export async function readManifests(paths: string[], { recursive = true } = {}): Promise<Input> {
  const inputs: Input[] = [];
  let room = MAX_INPUT_MIB * 2 ** 20;
  for (const path of new Set(paths)) {
    const refuse = (error: unknown): never => {
      throw error instanceof Failure ? error : new Failure(`cannot read ${path}: ${messageOf(error)}`, EXIT.usage);
    };
    for (const file of await filesIn(path, recursive).catch(refuse)) {
      const bytes = await readAtMost(file, room).catch((error: unknown) => {
        if (file === path || error instanceof Failure) refuse(error);
        // An unreadable file in a folder does not stop the others.
        inputs.push({ objects: [], problems: [`${file} cannot be read (${messageOf(error)})`] });
        return Buffer.of();
      });
      room -= bytes.length;
      inputs.push(parseManifests(bytes, file === STANDARD_INPUT ? 'standard input' : file));
    }
  }
  return { objects: inputs.flatMap(({ objects }) => objects), problems: inputs.flatMap(({ problems }) => problems) };
}
