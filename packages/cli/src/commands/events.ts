import { followEvents, readEvents } from '@podtender/bus';
import { EVENT_TYPE_PREFIX, type BusEvent } from '@podtender/contracts';
import { Command } from 'commander';
import { withConnectionOptions, withSession, type Session } from '../connect.ts';
import { withExamples } from '../help.ts';
import { age, isDataFormat, outputOption, printData, Table, warn } from '../output.ts';

interface EventsOptions {
  follow?: boolean;
  namespace?: string;
  topic?: string;
  output?: string;
}

const HEADINGS = ['AGE  ', 'TYPE   ', 'EVENT', 'OBJECT', 'MESSAGE'];

function row({ time, type, subject, data }: BusEvent): string[] {
  return [age(time), data.severity, type.replace(EVENT_TYPE_PREFIX, ''), subject, data.message];
}

async function showEvents(
  { bus, signal }: Session,
  { follow, namespace, topic, output }: EventsOptions,
): Promise<void> {
  const table = new Table(HEADINGS);
  if (follow) {
    for await (const event of followEvents(bus, { namespace, topic }, signal)) {
      if (isDataFormat(output)) printData(output, event, { stream: true });
      else table.print([row(event)]);
    }
    return;
  }
  const items = await readEvents(bus, { namespace, topic }, signal);
  if (isDataFormat(output)) return printData(output, { items, synced: true });
  return items.length > 0 ? table.print(items.map(row)) : warn('No events.');
}

export function eventsCommand(): Command {
  const command = new Command('events')
    .option('-f, --follow', 'go on to show new events')
    .option('-n, --namespace <name>', 'only this namespace')
    .option('-A, --all-namespaces', 'every namespace, which is the default')
    .option('--topic <topic>', 'only this topic, such as sidecar')
    .addOption(outputOption());
  withExamples(command, 'events -f', 'events -n batch --topic sidecar -o json');
  return withConnectionOptions(command).action((options: EventsOptions) =>
    withSession(command, (session) => showEvents(session, options)),
  );
}
