import { cpSync } from 'node:fs';
import { join } from 'node:path';

/**
 * Writes a release of a tool's application into `folder`. Each release's folder under `apps` holds only what it changes:
 * 1 creates `customers`, 2 renames its `name` to `full_name`, and 3 adds `email` and has no contract.
 */
export function writeRelease(tool, release, folder) {
  for (let each = 1; each <= release; each++)
    cpSync(join(import.meta.dirname, 'apps', tool.toLowerCase(), String(each)), folder, { recursive: true });
  return folder;
}
