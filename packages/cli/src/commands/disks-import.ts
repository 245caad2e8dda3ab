import { hash } from 'node:crypto';
import { messageOf } from '@podtender/async';
import { ask } from '@podtender/bus';
import { DISK_LOOK_UPS, type ImportableDisk } from '@podtender/contracts';
import { FILE_SYSTEMS, importedVolume, parseDiskUri, type DiskAddress } from '@podtender/disks';
import { Command, InvalidArgumentError, Option } from 'commander';
import { withConnectionOptions, withSession, type Session } from '../connect.ts';
import { EXIT, Failure } from '../exit.ts';
import { outputOption, printData, warn } from '../output.ts';

interface ImportOptions {
  namespace?: string;
  claim?: string;
  class?: string;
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

/** Keeps the end of the blob's name, which is the distinctive part. */
function nameFor({ blob }: DiskAddress): string {
  const plain = blob
    .toLowerCase()
    .replace(/\.vhd$/, '')
    .replace(/[^a-z0-9]+/g, '-');
  return plain.slice(-50).replace(/^-|-$/g, '') || 'disk';
}

/** The claim to create: the one that the blob was made for, unless the options override it. */
function claimFor(disk: ImportableDisk, options: ImportOptions, session: Session): { namespace: string; name: string } {
  const [, namespace, name] = /^([-a-z0-9]+)\/([-.a-z0-9]+)$/.exec(disk.claim ?? '') ?? [];
  return {
    namespace: options.namespace ?? (options.claim ? undefined : namespace) ?? session.defaultNamespace(),
    name: options.claim ?? name ?? nameFor(addressOf(disk.uri)),
  };
}

async function printManifests(session: Session, given: string, options: ImportOptions): Promise<void> {
  const request = { uri: given, secretName: options.secretName, storageClass: options.class };
  const disk = await ask(session.bus, DISK_LOOK_UPS.inspect, request, session.timeoutMs);
  const source = {
    ...disk,
    name: `${nameFor(addressOf(disk.uri))}-${hash('sha256', disk.uri).slice(0, 8)}`,
    fsType: options.block ? undefined : options.fsType,
    secretName: options.secretName ?? disk.secretName,
  };
  const claim = claimFor(disk, options, session);
  // Ask again, now that the claim's name is known, to check that no such claim is in the way.
  await ask(
    session.bus,
    DISK_LOOK_UPS.inspect,
    { ...request, claim: { ...claim, volumeName: source.name } },
    session.timeoutMs,
  );
  const items = importedVolume(source, claim, options.class ?? disk.storageClass?.name ?? '');
  if (options.output === 'json') printData('json', { apiVersion: 'v1', kind: 'List', items });
  else for (const item of items) printData('yaml', item, { stream: true });
  if (!disk.storageClass?.allowsExpansion)
    warn('This disk can never grow. To let it, give --class a StorageClass that allows expansion.');
  if (disk.leased)
    warn('The blob is leased, perhaps by a virtual machine. No pod can mount it until that lease is released.');
}

export function importCommand(): Command {
  const command = new Command('import')
    .description('print a volume and a claim for an existing VHD blob, which podtender will never delete')
    .argument('<uri>', 'the blob, such as https://ACCOUNT.blob.core.windows.net/vhds/NAME.vhd')
    .option(
      '-n, --namespace <name>',
      "the claim's namespace (default: its earlier claim's, or the context's)",
      objectName,
    )
    .option('--claim <name>', "the claim's name (default: its earlier claim's, or from the blob's)", objectName)
    .option(
      '--class <name>',
      "its StorageClass, whose Secret gives the account (default: its earlier claim's)",
      objectName,
    )
    .option('--secret-name <name>', "a Secret in podtender's namespace that gives the blob's account", objectName)
    .addOption(new Option('--fs-type <type>', 'the file system on it').choices(FILE_SYSTEMS).default('ext4'))
    .addOption(new Option('--block', 'use it as a raw block device').conflicts('fsType'))
    .addOption(outputOption());
  return withConnectionOptions(command).action((uri: string) => {
    // Validate the URI locally first, so that a SAS token in it never reaches the bus.
    addressOf(uri);
    return withSession(command, (session) => printManifests(session, uri, command.optsWithGlobals<ImportOptions>()));
  });
}
