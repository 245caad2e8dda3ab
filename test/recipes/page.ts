// Reads docs/guides/recipes.md, so that the tests run what the page shows.
import { readFileSync } from 'node:fs';
import { parse } from 'yaml';

const sections = readFileSync('docs/guides/recipes.md', 'utf8').split(/^## /m);

function blocksOf(tool) {
  const section = sections.find((text) => text.startsWith(`${tool}\n`));
  return [...section.matchAll(/^```\w+\n(.*?)^```$/gms)].map(([, text]) => text);
}

/** The Migrator's spec, which is the first block of a tool's section. */
export const specOf = (tool) => parse(blocksOf(tool)[0]).spec;

/** The other blocks. Each quotes a file of the application, and names it in a comment on its first line. */
export function excerptsOf(tool) {
  return blocksOf(tool)
    .slice(1)
    .map((block) => {
      const [, file, text] = /^(?:#|\/\/) (\S+)\n(.*)$/s.exec(block);
      return { file, text };
    });
}
