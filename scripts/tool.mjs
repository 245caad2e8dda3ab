// Builds the checkout, and runs the tool in the folder of test/ that the first argument names.
import { build, install, root } from './checkout.mjs';

const [tool] = process.argv.splice(2, 1);
await install();
await build();
const { bundle } = await import('./esbuild.mjs');
const outfile = `${root}test/${tool}/dist/main.mjs`;
await bundle({ entryPoints: [`${root}test/${tool}/main.ts`], outfile, external: ['esbuild'] });
await import(outfile);
