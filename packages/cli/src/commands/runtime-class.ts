import { allPages, ask } from '@podtender/bus';
import { RUNTIME_CLASS_LOOK_UPS, type RuntimeClassSupport } from '@podtender/contracts';
import { Command } from 'commander';
import { withConnectionOptions, withSession, type Session } from '../connect.ts';
import { withExamples } from '../help.ts';
import { harmless, isDataFormat, outputOption, print, printData, Table, warn } from '../output.ts';
import { pairs, printList } from '../pages.ts';

const VERDICTS = ['supported', 'unsupported', 'unknown'] as const;

function printClasses(classes: RuntimeClassSupport[]): void {
  if (classes.length === 0) warn('No RuntimeClasses found.');
  const rows = classes.map(({ name, handler, overhead, nodes }) => [
    name,
    handler,
    pairs(overhead?.podFixed),
    ...VERDICTS.map((verdict) => String(nodes[verdict].length)),
  ]);
  new Table(['NAME', 'HANDLER', 'OVERHEAD', 'SUPPORTED', 'UNSUPPORTED', 'UNKNOWN']).print(rows);
}

function printClass({ name, handler, overhead, scheduling, nodes }: RuntimeClassSupport): void {
  const lines = {
    Name: name || '-',
    Handler: handler || "the node's default",
    Overhead: pairs(overhead?.podFixed),
    'Node selector': pairs(scheduling?.nodeSelector),
    Tolerations: scheduling?.tolerations ? JSON.stringify(scheduling.tolerations) : '-',
    'Supported by': nodes.supported.join(', ') || '-',
    'Not supported by': nodes.unsupported.join(', ') || '-',
    'Unknown on':
      nodes.unknown.length > 0 ? `${nodes.unknown.join(', ')} (the runtime does not list its handlers)` : '-',
  };
  for (const [title, value] of Object.entries(lines)) print(`${`${title}:`.padEnd(18)}${harmless(value)}`);
}

async function show({ bus }: Session, name: string | undefined, output: string | undefined): Promise<void> {
  if (name === undefined) {
    printList(await allPages((paging) => ask(bus, RUNTIME_CLASS_LOOK_UPS.list, paging)), output, printClasses);
  } else {
    const found = await ask(bus, RUNTIME_CLASS_LOOK_UPS.support, { name });
    if (isDataFormat(output)) printData(output, found);
    else printClass(found);
  }
  if (isDataFormat(output) || name === '') return;
  const { items } = await allPages((paging) => ask(bus, RUNTIME_CLASS_LOOK_UPS.warnings, { name, ...paging }));
  if (items.length > 0) print();
  new Table(['NAMESPACE', 'POD', 'WARNING']).print(
    items.map((warning) => [warning.namespace, warning.name, warning.message]),
  );
}

export function runtimeClassCommand(): Command {
  const command = new Command('runtime-class')
    .aliases(['runtime-classes', 'runtimeclass'])
    .argument('[name]')
    .addOption(outputOption());
  withExamples(command, 'runtime-class', 'runtime-class gvisor # its nodes, and its pods in trouble');
  return withConnectionOptions(command).action((name: string | undefined, { output }: { output?: string }) =>
    withSession(command, (session) => show(session, name, output)),
  );
}
