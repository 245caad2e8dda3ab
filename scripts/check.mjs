// Lints, type-checks and runs the unit tests. It needs no build and no server.
import { CHECKS, install, turbo } from './checkout.mjs';

install();
process.exit(turbo(...CHECKS, 'unit') ? 0 : 1);
