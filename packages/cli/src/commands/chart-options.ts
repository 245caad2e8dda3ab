import type { Command } from 'commander';

export interface ChartOptions {
  namespace?: string;
  release?: string;
  values?: string[];
  set?: string[];
  setString?: string[];
  setJson?: string[];
  resetValues?: boolean;
}

/** Helm's own flags for values, and those that name the release. */
export function withChartOptions(command: Command): Command {
  const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];
  return command
    .option('-n, --namespace <name>', "the release's namespace (default: where it is installed, or podtender)")
    .option('--release <name>', "Helm's name for the release (default: the installed one's, or podtender)")
    .option('-f, --values <file>', 'a file of values, as for Helm', collect)
    .option('--set <key=value>', 'a value, as for Helm', collect)
    .option('--set-string <key=value>', 'the same, as text', collect)
    .option('--set-json <key=value>', 'the same, as JSON', collect)
    .option('--reset-values', 'forget the values that the installed release was given');
}

export function valueFlags({ values = [], set = [], setString = [], setJson = [] }: ChartOptions): string[] {
  const given = Object.entries({ values, set, 'set-string': setString, 'set-json': setJson });
  return given.flatMap(([flag, all]) => all.map((each) => `--${flag}=${each}`));
}
