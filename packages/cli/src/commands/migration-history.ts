import { formatDuration } from '@podtender/async';
import { keyOf } from '@podtender/contracts';
import { getMigrator, type RunRecord } from '@podtender/migrations';
import type { Command } from 'commander';
import { withCluster, type ClusterSession } from '../connect.ts';
import { isDataFormat, outputOption, printData, Table, warn } from '../output.ts';
import { migratorCommand, noSuchMigrator } from './migration-command.ts';

interface Options {
  namespace?: string;
  output?: string;
}

const HEADINGS = ['TIME', 'STEP', 'RELEASE', 'TRIGGER', 'BY', 'TOOK', 'RESULT', 'MESSAGE'];

function rowOf({ startedAt, endedAt, step, release, trigger, by, result, message = '' }: RunRecord): string[] {
  const took = startedAt && endedAt && formatDuration(Math.max(0, Date.parse(endedAt) - Date.parse(startedAt)));
  return [...[startedAt ?? endedAt, step, release, trigger, by, took, result].map((cell) => cell ?? '-'), message];
}

async function show(session: ClusterSession, name: string, { namespace, output }: Options): Promise<void> {
  const named = { namespace: namespace ?? session.defaultNamespace(), name };
  const migrator = await getMigrator(session.kube, named, session.signal);
  if (!migrator) throw noSuchMigrator(named);
  const items = (migrator.status.runs ?? []).toReversed();
  if (isDataFormat(output)) return printData(output, { items, synced: true });
  if (items.length === 0) warn(`The Migrator ${keyOf(named)} has run nothing yet.`);
  new Table(HEADINGS).print(items.map(rowOf));
}

export function historyCommand(): Command {
  const command = migratorCommand('history', 'list what has run, why, when and with what result');
  return command
    .addOption(outputOption())
    .action((name: string) =>
      withCluster(command, (session) => show(session, name, command.optsWithGlobals<Options>())),
    );
}
