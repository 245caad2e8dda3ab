// What the subcommands of `podtender migrations` that name one Migrator have in common.
import { keyOf, type ObjectName } from '@podtender/contracts';
import { Command } from 'commander';
import { withClusterOptions } from '../connect.ts';
import { EXIT, Failure } from '../exit.ts';

export function migratorCommand(verb: string, description: string): Command {
  return withClusterOptions(
    new Command(verb)
      .description(description)
      .argument('<name>', 'the Migrator')
      .option('-n, --namespace <name>', "its namespace; by default the context's"),
  );
}

export function noSuchMigrator(named: ObjectName): Failure {
  return new Failure(`there is no Migrator ${keyOf(named)}; \`podtender migrations -A\` lists them`, EXIT.failed);
}
