import { randomBytes } from 'node:crypto';
import { NATS_USERS, RESERVED_USERS } from '@podtender/manifests';
import { Command } from 'commander';
import { withExamples } from '../help.ts';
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
  return withExamples(nats, 'nats secret --users billing | kubectl create -n podtender -f -', 'nats permissions');
}
