import { messageOf } from '@podtender/async';
import { hasEnded, keyOf, podSchema } from '@podtender/contracts';
import { PODS, unless } from '@podtender/kube';
import { ApiReader } from '@podtender/diagnosis/api-reader';
import { Command } from 'commander';
import { withCluster, withClusterOptions, type ClusterSession } from '../connect.ts';
import { EXIT, Failure } from '../exit.ts';
import { withExamples } from '../help.ts';
import { findLeftovers, type Leftover } from '../leftovers.ts';
import { isDataFormat, outputOption, printData, Table, warn } from '../output.ts';

interface Options {
  namespace?: string;
  release?: boolean;
  output?: string;
}

const ACTORS =
  'app.kubernetes.io/name=podtender,app.kubernetes.io/component in (injector,migration-runner,disk-provisioner)';

async function assertRemoved(reader: ApiReader, ownNamespace: string | undefined): Promise<void> {
  const [pod] = await reader.list(PODS, podSchema, {
    namespace: ownNamespace,
    labelSelector: ACTORS,
    keep: (each) => !hasEnded(each),
  });
  if (!pod) return;
  throw new Failure(
    `podtender still runs (the pod ${keyOf(pod.metadata)}), and still manages these; remove it first`,
    EXIT.failed,
  );
}

/** Applies one leftover's remedy and returns the outcome. A failure does not stop the other remedies. */
async function release({ kube, signal }: ClusterSession, { release: call }: Leftover): Promise<string> {
  if (!call) return 'left';
  try {
    await unless(kube.send({ ...call, signal }), 404);
    return 'released';
  } catch (error) {
    process.exitCode = EXIT.failed;
    return `failed: ${messageOf(error)}`;
  }
}

async function cleanUp(session: ClusterSession, options: Options): Promise<void> {
  const reader = new ApiReader(session.kube, options.namespace, session.signal);
  if (options.release) await assertRemoved(reader, session.ownNamespace);
  const items = [];
  for (const leftover of await findLeftovers(reader, session.ownNamespace)) {
    const { kind, name, trouble, remedy } = leftover;
    const planned = leftover.release ? 'can be released' : 'left';
    items.push({ kind, name, trouble, remedy, outcome: options.release ? await release(session, leftover) : planned });
  }
  if (isDataFormat(options.output)) printData(options.output, { items, synced: reader.gaps.size === 0 });
  else
    new Table(['KIND', 'NAME', 'WITHOUT PODTENDER IT', 'REMEDY', 'OUTCOME']).print(
      items.map((item) => Object.values(item)),
    );
  if (reader.gaps.size > 0) throw new Failure(`the list is not complete: ${[...reader.gaps].join('; ')}`, EXIT.failed);
  if (items.length === 0) warn('Nothing is left.');
  if (items.some(({ outcome }) => outcome === 'can be released'))
    warn('Nothing was changed. --release applies these remedies.');
}

export function cleanupCommand(): Command {
  const command = new Command('cleanup')
    .option(
      '-n, --namespace <name>',
      'only the pods, Jobs and disks of this namespace, and no webhook without --own-namespace',
    )
    .option('--release', 'apply the remedies; held pods then start without their migration')
    .addOption(outputOption());
  withExamples(command, 'cleanup # changes nothing', 'cleanup --release');
  return withClusterOptions(command).action((options: Options) =>
    withCluster(command, (session) => cleanUp(session, options)),
  );
}
