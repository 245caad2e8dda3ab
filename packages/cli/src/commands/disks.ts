import { allPages, ask } from '@podtender/bus';
import { DISK_LOOK_UPS, type Disk, type DiskAccount, type DiskFinding } from '@podtender/contracts';
import { Command } from 'commander';
import { withConnectionOptions, withSession, type Session } from '../connect.ts';
import { EXIT, Failure } from '../exit.ts';
import { withExamples } from '../help.ts';
import { outputOption, print, Table, warn } from '../output.ts';
import { printList } from '../pages.ts';
import { importCommand } from './disks-import.ts';
import { removalCheckCommand } from './uninstall-check.ts';

function size(gib: number | null): string {
  return gib === null ? '-' : `${Number(gib.toFixed(2))}Gi`;
}

function printDisks(disks: Disk[], wide: boolean): void {
  if (disks.length === 0) warn('No disks found.');
  const lease = ({ leased, node }: Disk): string => (leased === null ? 'unknown' : leased ? (node ?? 'yes') : 'no');
  const rows = disks.map((disk) => [
    disk.volume,
    disk.claim ?? '-',
    disk.account,
    size(disk.sizeGiB),
    lease(disk),
    ...(wide ? [disk.uri] : []),
  ]);
  new Table(['VOLUME', 'CLAIM', 'ACCOUNT', 'SIZE', 'LEASED', ...(wide ? ['URI'] : [])]).print(rows);
  for (const { volume, problem } of disks) if (problem) warn(`${volume}: ${problem}`);
}

function printAccounts(accounts: DiskAccount[]): void {
  if (accounts.length === 0) warn('No storage accounts found.');
  const rows = accounts.map(({ account, kind, sku, location, disks, maxDisks, sizeGiB }) => [
    account,
    kind,
    sku ?? '-',
    location ?? '-',
    `${disks ?? '?'}${maxDisks ? `/${maxDisks}` : ''}`,
    size(sizeGiB),
  ]);
  new Table(['ACCOUNT', 'KIND', 'SKU', 'LOCATION', 'DISKS', 'SIZE']).print(rows);
}

function printFindings(findings: DiskFinding[]): void {
  if (findings.length === 0) print('Every volume has its blob, and every blob its volume.');
  const rows = findings.map(({ problem, volume, claim, sizeGiB, uri }) => [
    problem,
    volume ?? '-',
    claim ?? '-',
    size(sizeGiB),
    uri,
  ]);
  new Table(['PROBLEM', 'VOLUME', 'CLAIM', 'SIZE', 'URI']).print(rows);
}

async function audit({ bus, timeoutMs }: Session, output: string | undefined): Promise<void> {
  const findings = await allPages((paging) => ask(bus, DISK_LOOK_UPS.audit, paging, timeoutMs));
  const { items, synced, reason = '' } = findings;
  if (output || synced) printList(findings, output, printFindings);
  else if (items.length > 0) printFindings(items);
  const incomplete = synced ? '' : `the audit is not complete: ${reason}`;
  const orphans = items.filter(({ problem }) => problem === 'orphan').length;
  const found = `orphaned blobs: ${orphans}, missing blobs: ${items.length - orphans}; nothing was deleted`;
  if (items.length > 0) throw new Failure(`${found}\n${incomplete}`.trim(), EXIT.failed);
  if (incomplete) throw new Failure(incomplete, EXIT.notSynced);
}

function looking(
  command: Command,
  show: (session: Session, output: string | undefined) => Promise<void>,
  ...formats: string[]
): Command {
  return withConnectionOptions(command.addOption(outputOption(...formats))).action(() =>
    withSession(command, (session) => show(session, command.optsWithGlobals<{ output?: string }>().output)),
  );
}

export function disksCommand(): Command {
  const disks = new Command('disks').alias('disk').enablePositionalOptions();
  const accounts = new Command('accounts').description('show how full each storage account is');
  const auditing = new Command('audit').description(
    'compare the blobs with the volumes, and delete nothing; exit 1 for an orphaned or missing blob',
  );
  looking(
    disks,
    async ({ bus, timeoutMs }, output) => {
      const page = await allPages((paging) => ask(bus, DISK_LOOK_UPS.list, paging, timeoutMs));
      printList(page, output, (items) => printDisks(items, output === 'wide'));
    },
    'wide',
  )
    .addCommand(
      looking(accounts, async ({ bus, timeoutMs }, output) =>
        printList(
          await allPages((paging) => ask(bus, DISK_LOOK_UPS.accounts, paging, timeoutMs)),
          output,
          printAccounts,
        ),
      ),
    )
    .addCommand(looking(auditing, audit))
    .addCommand(importCommand())
    .addCommand(removalCheckCommand(), { hidden: true });
  return withExamples(
    disks,
    'disks -o wide',
    'disks audit # exits 1 if a blob or a volume is without the other',
    'disks import https://old.blob.core.windows.net/vhds/data.vhd -n shop | kubectl apply -f -',
  );
}
