import { isSilent, type Checkpoint } from '@podtender/contracts';
import { Command } from 'commander';
import { paint } from '../colour.ts';
import { withConnectionOptions, withSession } from '../connect.ts';
import { EXIT } from '../exit.ts';
import { readHealth, type Health, type ServiceHealth } from '../health.ts';
import { withExamples } from '../help.ts';
import { age, harmless, isDataFormat, outputOption, print, printData, Table } from '../output.ts';

function serviceRow({ name, replicas, backlog, workWaiting }: ServiceHealth): string[] {
  const sum = (part: 'active' | 'deferred'): number =>
    replicas.reduce((total, { work }) => total + (work?.[part] ?? 0), 0);
  const works = backlog !== undefined || replicas.some(({ work }) => work);
  return [
    name,
    `${replicas.filter(({ ready }) => ready).length}/${replicas.length}`,
    [...new Set(replicas.map(({ version }) => version))].join(',') || '-',
    works ? `${workWaiting} waiting, ${sum('active')} active, ${sum('deferred')} for later` : '-',
  ];
}

function feedRow(feed: Checkpoint): string[] {
  const state = isSilent(feed, Date.now()) ? 'silent' : feed.synced ? 'fresh' : feed.phase;
  return [feed.resource, feed.namespace ?? '(all)', state, String(feed.objects), `${age(feed.time)} ago`, feed.writer];
}

function printHealth({ services, feeds, problems }: Health): void {
  new Table(['SERVICE', 'READY', 'VERSION', 'WORK']).print(services.map(serviceRow));
  if (feeds.length > 0) print();
  new Table(['FEED', 'NAMESPACE', 'STATE', 'OBJECTS', 'HEARTBEAT', 'WRITER']).print(feeds.map(feedRow));
  print();
  if (problems.length === 0) print(paint('green', 'All is well.'));
  for (const problem of problems) print(`${paint('red', 'Unhealthy:')} ${harmless(problem)}`);
}

export function statusCommand(): Command {
  const command = new Command('status').addOption(outputOption());
  withExamples(command, 'status', 'status --context prod -o json');
  return withConnectionOptions(command).action(({ output }: { output?: string }) =>
    withSession(command, async (session) => {
      const health = await readHealth(session.bus, session.signal);
      if (isDataFormat(output)) printData(output, health);
      else printHealth(health);
      if (!health.healthy) process.exitCode = EXIT.failed;
    }),
  );
}
