// Lints, type-checks and runs the unit tests. It needs no build and no server.
import { CHECKS, install, turbo } from './checkout.mjs';

await install();
process.exit((await turbo(...CHECKS, 'unit')) ? 0 : 1);
