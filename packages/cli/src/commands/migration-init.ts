import { Command } from 'commander';
import { EXIT, Failure } from '../exit.ts';
import { withExamples } from '../help.ts';
import { draftsFor } from '../init/drafts.ts';
import { inventoryOf } from '../init/inventory.ts';
import { render } from '../init/render.ts';
import { MAX_INPUT_MIB, readManifests } from '../manifest-files.ts';
import { print, warn } from '../output.ts';

interface Options {
  filename?: string[];
  from?: string[];
  workload?: string[];
}

const MAX_WARNINGS = 20;

async function init(paths: string[], { from = [], workload = [] }: Options): Promise<void> {
  if (paths.length === 0 && process.stdin.isTTY)
    throw new Failure(
      'name a file or a folder, or pipe manifests in: helm template … | podtender migrations init',
      EXIT.usage,
    );
  const inventory = inventoryOf(await readManifests(paths.length > 0 ? paths : ['-']));
  const { problems } = inventory;
  for (const problem of problems.slice(0, MAX_WARNINGS)) warn(`Skipped: ${problem}`);
  if (problems.length > MAX_WARNINGS) warn(`Skipped: ${problems.length - MAX_WARNINGS} more`);
  const { drafts, undecided } = draftsFor(inventory, { from, workloads: workload });
  const skipped = problems.length > 0 ? ['Some of the input was skipped, as standard error says.'] : [];
  if (drafts.length > 0)
    print(drafts.map((draft) => render({ ...draft, checks: [...skipped, ...draft.checks] })).join('\n---\n'));
  if (undecided.length > 0) throw new Failure(undecided.join('\n'), EXIT.failed);
}

export function initCommand(): Command {
  const repeated = (value: string, before: string[] = []): string[] => [...before, value];
  const command = new Command('init')
    .description('print a Migrator that replaces a migration hook or init container; needs no cluster')
    .argument(
      '[path...]',
      `manifests, up to ${MAX_INPUT_MIB} MiB: files, folders, or - for standard input, the default`,
    )
    .option('-f, --filename <path>', 'the same, as kubectl takes it', repeated)
    .option('--from <name>', 'a Job or init container that migrates, if it is not found; repeatable', repeated)
    .option('--workload <name>', 'a workload that must wait for the migration; repeatable', repeated);
  withExamples(
    command,
    'migrations init < rendered.yaml # or: helm template shop ./chart | podtender migrations init',
    'migrations init -f k8s/ --from db-setup --workload web --workload worker',
  );
  return command.action((paths: string[], options: Options) => init([...paths, ...(options.filename ?? [])], options));
}
