// Bundles the command line, the services and the client into dist/, which is all that the package and the image hold.
import { bundleProduct } from './esbuild.mjs';

await bundleProduct('dist');
