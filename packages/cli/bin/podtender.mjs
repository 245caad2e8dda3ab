#!/usr/bin/env node
// `podtender run <one service>` loads that service and nothing else, which is what keeps a pod small.
import { existsSync } from 'node:fs';

const [command, name = '', ...rest] = process.argv.slice(2);
const service = new URL(`services/${name}.mjs`, import.meta.url);
const onlyFlags = rest.length === 0 || rest[0].startsWith('--');

if (command === 'run' && /^[a-z-]+$/.test(name) && onlyFlags && !rest.includes('--help') && existsSync(service)) {
  process.argv.splice(2, 2);
  await import(service.href);
} else {
  await import('./cli.mjs');
}
