// Writes the types of `podtender/client` as one file. It runs in packages/client.
import { mkdirSync, writeFileSync } from 'node:fs';
import { generateDtsBundle } from 'dts-bundle-generator';

const entry = { filePath: 'src/main.ts', output: { noBanner: true, exportReferencedTypes: false } };
const [types] = generateDtsBundle([entry], { preferredConfigPath: 'tsconfig.types.json' });
mkdirSync('../../dist', { recursive: true });
// The generator loses a namespace import.
writeFileSync(
  '../../dist/client.d.mts',
  `import type * as z from 'zod';\n${types.replace(/^import .* from 'zod';\n/gm, '')}`,
);
