import { build, install, root } from './checkout.mjs';

install();
build();
const { bundle } = await import('./esbuild.mjs');
await bundle({ entryPoints: [`${root}test/bench/main.ts`], outfile: `${root}test/bench/dist/main.mjs` });
await import('../test/bench/dist/main.mjs');
