// Bundles the workspace in the current folder into one file. A bundle starts in half the time and memory of its parts.
import { writeFileSync } from 'node:fs';
import { bundle } from './esbuild.mjs';

const library = process.argv.includes('--library');
// A library's users pass in schemas of their own, so they and it must share one zod.
await bundle({ entryPoints: ['src/main.ts'], outfile: 'dist/main.mjs', ...(library && { external: ['zod'] }) });

if (library) {
  const { generateDtsBundle } = await import('dts-bundle-generator');
  const entry = { filePath: 'src/main.ts', output: { noBanner: true, exportReferencedTypes: false } };
  const [types] = generateDtsBundle([entry], { preferredConfigPath: 'tsconfig.types.json' });
  // The generator loses a namespace import.
  writeFileSync('dist/main.d.ts', `import type * as z from 'zod';\n${types.replace(/^import .* from 'zod';\n/gm, '')}`);
}
