// A draft as YAML that can be applied, or pasted into a chart, with its notes as comments.
import { listed } from '@podtender/diagnosis';
import { Document, isScalar, visit } from 'yaml';
import { harmless } from '../output.ts';
import type { Draft } from './migrator.ts';

const WIDTH = 110;

function comment(text: string, marker = ''): string[] {
  // Helm would evaluate double braces, even in a comment.
  const safe = harmless(text).replace(/\{(?=\{)/g, '{ ');
  const lines = safe.match(new RegExp(String.raw`\S.{0,${WIDTH - marker.length}}(?= |$)|\S+`, 'g')) ?? [];
  return lines.map((line, index) => `# ${index === 0 ? marker : ' '.repeat(marker.length)}${line}`);
}

function yamlOf(migrator: object): string {
  // Kubernetes reads YAML 1.1, in which `on` and `no` need quotes.
  const document = new Document(migrator, { compat: 'yaml-1.1', aliasDuplicateObjects: false });
  visit(document, {
    Seq: (_, list) =>
      void (list.flow = list.items.every((item) => isScalar(item) && /^.{0,60}$/.test(String(item.value)))),
    Scalar(_, node) {
      // Go's YAML parser may take `:` and `?` for syntax inside brackets, so quote them.
      if (typeof node.value === 'string' && /^\S*[:?]\S*$/.test(node.value)) node.type = 'QUOTE_SINGLE';
    },
  });
  const text = document.toString({ lineWidth: 0, singleQuote: true, flowCollectionPadding: false });
  return text.replace(/[\u007f-\u009f]/g, harmless).trimEnd();
}

export function render({ replaces, edits, additions, checks, migrator }: Draft): string {
  return [
    ...comment(`This Migrator replaces ${listed(replaces)}.`),
    '#',
    '# Make these edits:',
    ...[...additions, ...edits].flatMap((edit, index) => comment(edit, `${index + 1}. `)),
    '#',
    '# Check these:',
    ...[...new Set(checks)].flatMap((check) => comment(check, '- ')),
    yamlOf(migrator),
  ].join('\n');
}
