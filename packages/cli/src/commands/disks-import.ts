import { hash } from 'node:crypto';
import { messageOf } from '@podtender/async';
import { ask } from '@podtender/bus';
import { DISK_LOOK_UPS } from '@podtender/contracts';
import { FILE_SYSTEMS, importedVolume, parseDiskUri, type DiskAddress } from '@podtender/disks';
import { Command, InvalidArgumentError, Option } from 'commander';
import { withConnectionOptions, withSession, type Session } from '../connect.ts';
import { EXIT, Failure } from '../exit.ts';
import { outputOption, printData, warn } from '../output.ts';

interface ImportOptions {
  namespace?: string;
  claim?: string;
  class: string;
  secretName?: string;
  fsType: string;
  block?: boolean;
  output?: string;
}

function objectName(text: string): string {
  if (/^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$/.test(text)) return text;
  throw new InvalidArgumentError('Expected lower-case letters, digits, - and dots.');
}

function addressOf(uri: string): DiskAddress {
  try {
    return parseDiskUri(uri);
  } catch (error) {
    throw new Failure(messageOf(error), EXIT.usage);
  }
}

/** The end of a blob's name is what tells it from the others. */
function nameFor({ blob }: DiskAddress): string {
  const plain = blob
    .toLowerCase()
    .replace(/\.vhd$/, '')
    .replace(/[^a-z0-9]+/g, '-');
  return plain.slice(-50).replace(/^-|-$/g, '') || 'disk';
}

async function printManifests(session: Session, given: string, options: ImportOptions): Promise<void> {
  const { secretName } = options;
  const disk = await ask(session.bus, DISK_LOOK_UPS.inspect, { uri: given, secretName }, session.timeoutMs);
  const name = nameFor(addressOf(disk.uri));
  const source = {
    ...disk,
    name: `${name}-${hash('sha256', disk.uri).slice(0, 8)}`,
    fsType: options.block ? undefined : options.fsType,
    secretName,
  };
  const claim = { namespace: options.namespace ?? session.defaultNamespace(), name: options.claim ?? name };
  const items = importedVolume(source, claim, options.class);
  if (options.output === 'json') printData('json', { apiVersion: 'v1', kind: 'List', items });
  else for (const item of items) printData('yaml', item, { stream: true });
  if (disk.leased)
    warn('The blob is leased, perhaps by a virtual machine. No pod can mount it until that lease is released.');
}

export function importCommand(): Command {
  const command = new Command('import')
    .description('print a volume and a claim for an existing VHD blob, which podtender will never delete')
    .argument('<uri>', 'the blob, such as https://ACCOUNT.blob.core.windows.net/vhds/NAME.vhd')
    .option('-n, --namespace <name>', "the claim's namespace (default: the context's)", objectName)
    .option('--claim <name>', "the claim's name (default: from the blob's)", objectName)
    .addOption(
      new Option('--class <name>', 'a StorageClass that allows expansion, if it is ever to grow')
        .default('', 'none')
        .argParser(objectName),
    )
    .option('--secret-name <name>', "a Secret in podtender's namespace that gives the blob's account", objectName)
    .addOption(new Option('--fs-type <type>', 'the file system on it').choices(FILE_SYSTEMS).default('ext4'))
    .addOption(new Option('--block', 'use it as a raw block device').conflicts('fsType'))
    .addOption(outputOption());
  return withConnectionOptions(command).action((uri: string) => {
    // Checked here first, so that a SAS in it never reaches the bus.
    addressOf(uri);
    return withSession(command, (session) => printManifests(session, uri, command.optsWithGlobals<ImportOptions>()));
  });
}
