import { randomBytes } from 'node:crypto';
import { NATS_USERS, RESERVED_USERS } from '@podtender/manifests';
import { Command } from 'commander';
import { durationOption } from '../connect.ts';
import { withExamples } from '../help.ts';
import type { PrepareOptions } from '../nats/prepare.ts';
import { printData } from '../output.ts';

function printSecret({ name, namespace, users = '' }: { name: string; namespace?: string; users?: string }): void {
  const keys = [...RESERVED_USERS, ...users.split(',').flatMap((user) => user.trim() || [])];
  const stringData = Object.fromEntries(keys.map((user) => [user, randomBytes(24).toString('hex')]));
  printData('yaml', { apiVersion: 'v1', kind: 'Secret', metadata: { name, namespace }, stringData });
}

export function natsCommand(): Command {
  const nats = new Command('nats');
  nats
    .command('secret')
    .description("print a Secret of new passwords, for the chart's nats.existingSecret")
    .option('--name <name>', "the Secret's name", 'podtender-passwords')
    .option('-n, --namespace <name>', 'its namespace')
    .option('--users <names>', "the names in the chart's nats.users, with commas")
    .action(printSecret);
  nats
    .command('permissions')
    .description('print the users and permissions that your own NATS server needs')
    .action(() => printData('json', NATS_USERS));
  nats
    .command('prepare', { hidden: true })
    .requiredOption('--namespace <name>')
    .requiredOption('--name <name>')
    .option('--hosts <names>')
    .option('--reader <key>')
    .addOption(durationOption('--lifetime', "of the server's certificate", '8760h'))
    .action(async (options: PrepareOptions) => (await import('../nats/prepare.ts')).prepare(options));
  return withExamples(nats, 'nats secret --users billing | kubectl create -n podtender -f -', 'nats permissions');
}
