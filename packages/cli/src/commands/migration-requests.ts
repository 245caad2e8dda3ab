// The subcommands of `podtender migrations` that ask the runner for something.
import { randomUUID } from 'node:crypto';
import { waitFor } from '@podtender/async';
import { keyOf, type ObjectName } from '@podtender/contracts';
import { pathOf, type Kube } from '@podtender/kube';
import {
  fencedBy,
  getMigrator,
  isMigrated,
  latestOf,
  MIGRATOR_TYPE,
  readSnapshot,
  REQUEST,
  contextOf,
  whyRefused,
  type Request,
  type Context,
} from '@podtender/migrations';
import type { Command } from 'commander';
import * as z from 'zod';
import { withCluster, type ClusterSession } from '../connect.ts';
import { EXIT, Failure } from '../exit.ts';
import { harmless, print } from '../output.ts';
import { migratorCommand, noSuchMigrator } from './migration-command.ts';

type Action = Request['action'];
type Verb = Exclude<Action, `${string}-post`>;

interface Options {
  namespace?: string;
  release?: string;
  post?: boolean;
}

const OUTCOMES: Record<Action, string> = {
  retry: 'the migration of RELEASE runs again',
  skip: 'the migration of RELEASE is skipped, and its pods start',
  rerun: 'the migration of RELEASE runs again, and its pods are left as they are',
  'retry-post': 'the post step of RELEASE runs again',
  'rerun-post': 'the post step of RELEASE runs again',
  'skip-post': 'the post step of RELEASE is skipped',
  approve: 'the post step of RELEASE is approved, and runs once nothing else holds it',
  allow: 'pods of RELEASE may start again',
};

const selfSchema = z.object({ status: z.object({ userInfo: z.object({ username: z.string() }) }) });

async function whoAmI(kube: Kube): Promise<string> {
  const call = { method: 'POST', path: '/apis/authentication.k8s.io/v1/selfsubjectreviews', body: {} };
  return (await kube.read(call, selfSchema)).status.userInfo.username.slice(0, 256);
}

/** The release that a request is about when the user names none, and the error to show if there is none. */
function implied(
  action: Action,
  { migrator, status, selected, wanted, due }: Context,
): [release: string | undefined, lack: string] {
  const { name } = migrator.metadata;
  if (action === 'retry' || action === 'skip') {
    const current = (due.find(({ release }) => release === status.release) ?? due.at(-1))?.release;
    const open = selected.findLast(({ release }) => !isMigrated(status, release))?.release;
    const hint =
      action === 'retry' ? `; to run a migrated release's Job again: podtender migrations rerun ${name}` : '';
    return [current ?? open, `no pod of ${keyOf(migrator.metadata)} waits for a migration${hint}`];
  }
  if (action === 'rerun') {
    const running = [...selected, ...wanted].findLast(
      ({ release }) => isMigrated(status, release) && !fencedBy(status, release),
    );
    return [running?.release, 'no pod has a migrated release'];
  }
  if (action !== 'allow') return [latestOf(status)?.release, 'no release has been migrated'];
  const held = new Set([...selected, ...wanted].flatMap(({ release }) => (fencedBy(status, release) ? release : [])));
  return [held.size === 1 ? [...held][0] : undefined, 'name a fenced release with --release'];
}

/** Validates the request as the runner will, so that one which would be refused is never written. */
async function requestFor(
  session: ClusterSession,
  named: ObjectName,
  action: Action,
  given?: string,
): Promise<Request> {
  const snapshot = await readSnapshot(session.kube, named, session.signal);
  if (!snapshot) throw noSuchMigrator(named);
  const context = contextOf(snapshot, Date.now());
  const verb = action.replace('-post', ' --post');
  const [fallback, lack] = implied(action, context);
  const release = given ?? fallback;
  if (release === undefined) throw new Failure(`nothing to ${verb}: ${lack}`, EXIT.failed);
  const request = { id: randomUUID(), action, release, by: await whoAmI(session.kube) };
  const refusal = whyRefused(request, context);
  if (refusal) throw new Failure(`cannot ${verb} ${keyOf(named)}: ${refusal}`, EXIT.failed);
  return request;
}

async function ask(session: ClusterSession, action: Action, name: string, options: Options): Promise<void> {
  const { kube, timeoutMs, signal } = session;
  const named = { namespace: options.namespace ?? session.defaultNamespace(), name };
  const request = await requestFor(session, named, action, options.release);
  const body = { metadata: { annotations: { [REQUEST]: JSON.stringify(request) } } };
  await kube.send({ method: 'PATCH', path: pathOf(MIGRATOR_TYPE, named.namespace, name), body });
  const answer = await waitFor(
    'the migration-runner to answer; the request stands, and `podtender status` shows whether it runs',
    async () => {
      const migrator = await getMigrator(kube, named, signal);
      // A CRD that drops the history drops `lastRequest` too, so no answer will appear.
      if (migrator?.crd === 'no-history') return { accepted: true, message: '' };
      return migrator?.status.lastRequest?.id === request.id && migrator.status.lastRequest;
    },
    { timeoutMs, intervalMs: 200, signal },
  );
  if (!answer.accepted) throw new Failure(answer.message, EXIT.failed);
  print(harmless(`${keyOf(named)}: ${OUTCOMES[action].replace('RELEASE', () => request.release)}.`));
}

export function requestCommand(verb: Verb, description: string): Command {
  const command = migratorCommand(verb, description).option(
    '--release <image>',
    'the release, if it is not the one that its status or its pods point to',
  );
  const forPost = verb === 'approve' || verb === 'allow' ? undefined : (`${verb}-post` as const);
  if (forPost) command.option('--post', 'the step after the rollout');
  return command.action((name: string) => {
    const options = command.optsWithGlobals<Options>();
    return withCluster(command, (session) => ask(session, options.post && forPost ? forPost : verb, name, options));
  });
}
