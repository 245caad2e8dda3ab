import { existsSync, readdirSync } from 'node:fs';
import { machine } from 'node:os';
import { join } from 'node:path';

export const NATIVE_LIBRARIES = `lib/${machine()}-linux-gnu`;

/**
 * The entries of these folders of /usr, among the Debian packages that are unpacked in `root` and then on this machine. A
 * dependency that the machine has is not unpacked.
 */
export function entriesUnderUsr(root, ...folders) {
  return [root, '/']
    .flatMap((each) => folders.map((folder) => join(each, 'usr', folder)))
    .filter(existsSync)
    .flatMap((folder) => readdirSync(folder).map((name) => join(folder, name)));
}
