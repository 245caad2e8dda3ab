import { existsSync } from 'node:fs';
import { build, root } from './checkout.mjs';

// npm also runs this, as `prepare`, before every `npx podtender`.
if (process.env.npm_command !== 'exec' || !existsSync(`${root}dist/podtender.mjs`)) await build();
