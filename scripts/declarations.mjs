// Writes the types of `podtender/client` as one file. It runs in packages/client.
import { rollup } from 'rollup';
import { dts } from 'rollup-plugin-dts';

const types = await rollup({
  input: 'src/main.ts',
  external: ['zod'],
  plugins: [dts({ tsconfig: 'tsconfig.types.json' })],
});
await types.write({ file: '../../dist/client.d.mts' });
