// What must hold, read from the API server, the blobs and the containers' own log. Each check throws what is wrong.
import { deepStrictEqual } from 'node:assert';
import { allPages, ask, scan } from '@podtender/bus';
import { RECOVERY_LOOK_UPS, RUNTIME_CLASS_LOOK_UPS, stateFilter } from '@podtender/contracts';
import { podtender } from '../support/test-env.ts';
import { APPS, CONTRACTING, DEPLOYMENTS, PATHS } from './workload.ts';
import { NAMESPACE, OWN_NAMESPACE } from './world.ts';

function assertNone(problems) {
  if (problems.length > 0) throw new Error(problems.slice(0, 5).join('; '));
}

/** An application that never gets done is no such case: a kubelet that is killed as it starts one fails it permanently. */
function sidecarProblems(log) {
  const first = (word, pod) => log.findIndex((line) => line[0] === word && line[1] === pod);
  return log.flatMap(([word, pod], place) =>
    word === 'stop' && first('done', pod) > place ? `the sidecar of ${pod} was stopped before its work was done` : [],
  );
}

/**
 * A try that a rollout overtook does not count, so a release is migrated for good only once a pod of it has started. An etcd
 * restore erases what Kubernetes knew, so a migration from before it may run again, and beside itself.
 */
function migrationProblems(log, app) {
  const [ended, endedSinceRestore, served] = [new Set(), new Set(), new Set()];
  let running;
  let straddling = [];
  return log.flatMap(([word, which, release]) => {
    if (word === 'restore') {
      endedSinceRestore.clear();
      served.clear();
      [straddling, running] = [running ? [running] : [], undefined];
    }
    if (which !== app) return [];
    if (word === 'start' && endedSinceRestore.has(release)) served.add(release);
    if (word === 'start') return ended.has(release) ? [] : `a pod of ${app} ${release} started before its migration`;
    if (word === 'begin') {
      const other = running;
      running = release;
      if (served.has(release) || (release.endsWith('-post') && endedSinceRestore.has(release)))
        return `${app} ${release} was migrated again`;
      return other ? `the migrations ${other} and ${release} of ${app} overlapped` : [];
    }
    if (word === 'end') ended.add(release);
    if (straddling.includes(release)) straddling = [];
    else if (word === 'end') endedSinceRestore.add(release);
    if (running === release) running = undefined;
    return [];
  });
}

/** Fenced are the releases that were migrated before one whose post Job has begun. A restore of etcd erases fences too. */
export function fenceProblems(log) {
  let [migrated, fenced] = [[], []];
  return log.flatMap(([word, app, release]) => {
    if (word === 'restore') [migrated, fenced] = [[], []];
    if (app !== CONTRACTING) return [];
    const [, contracted] = /^(.+)-post$/.exec(release) ?? [];
    if (word === 'end' && !contracted) migrated.push(release);
    if (word === 'begin' && migrated.includes(contracted))
      fenced.push(...migrated.slice(0, migrated.indexOf(contracted)));
    const runs = word === 'start' || word === 'runs';
    return runs && fenced.includes(release)
      ? `a pod of ${app} ${release} ran after a later release's post Job began`
      : [];
  });
}

function diskProblems(log) {
  const written = new Set(log.flatMap(([word, claim]) => (word === 'wrote' ? claim : [])));
  return log.flatMap(([word, claim, content]) =>
    word === 'read' && written.has(claim) && content !== claim ? `${claim} has lost its data` : [],
  );
}

/** The blob of a deleted claim goes if its lease runs out before the unmount. Any other deletion is found at the end. */
function failedVolumes({ replicas }) {
  const log = replicas.find(({ service }) => service === 'disk-server').process.log();
  const failures = [...log.matchAll(/"uri":"([^"]+)".*(the volume has failed.*)/g)];
  const deleted = failures.flatMap(([, uri, why]) => (why.includes('BlobNotFound') ? uri : []));
  return failures.flatMap(([, uri, why]) => (deleted.includes(uri) ? [] : why));
}

/** What may never happen, at any moment. */
export function assertSafe(world) {
  const { log } = world;
  assertNone([
    ...world.crashes,
    ...sidecarProblems(log),
    ...[...Object.keys(APPS), CONTRACTING].flatMap((app) => migrationProblems(log, app)),
    ...fenceProblems(log),
    ...diskProblems(log),
    ...(log.some(([word]) => word === 'corrupt') ? ["the steady writer's disk has lost its data"] : []),
    ...failedVolumes(world),
  ]);
}

export async function assertJobsEnded(world) {
  const jobs = (await world.list(PATHS['jobs.batch'])).filter(({ metadata }) => !metadata.ownerReferences);
  assertNone(
    jobs.flatMap(({ metadata, status }) => (status.completionTime ? [] : `the Job ${metadata.name} has not completed`)),
  );
}

export async function assertRolledOut(world) {
  const pods = await world.list(PATHS.pods);
  const problems = (await world.list(DEPLOYMENTS)).flatMap(({ metadata: { name } }) => {
    const own = pods.filter(({ metadata }) => metadata.labels?.app === name);
    const found = own
      .map(({ metadata, status }) => `${metadata.annotations['podtender.io/release-id']} ${status.phase}`)
      .join();
    return found === 'last Running,last Running' ? [] : `the pods of ${name} are: ${found}`;
  });
  assertNone(problems);
}

export async function assertCondition(world, migrator, type, words) {
  const { status } = await world.api('GET', `${PATHS['migrators.migrations.coderanger.net']}/${migrator}`);
  const { message } = status.conditions.find((each) => each.type === type);
  assertNone(words.test(message) ? [] : [`${migrator} says: ${message}`]);
}

/** A blob whose claim an etcd restore erased must stay, and be reported. Any other without a volume is a leak. */
export async function assertDisksAccountedFor(world, workload) {
  const [claims, volumes, blobs] = await Promise.all([
    world.list(PATHS.persistentvolumeclaims),
    world.list(PATHS.persistentvolumes),
    world.blobs(),
  ]);
  const pathOf = ({ spec }) => new URL(spec.csi.volumeHandle).pathname;
  const exists = (path) => blobs.some((blob) => blob.path === path);
  const wasDeleted = (name) => workload.claims.get(name)?.deleted;
  const forgotten = world.log
    .filter(([word, claim]) => word === 'forgotten' && !wasDeleted(claim))
    .map(([, , path]) => path);
  const orphans = blobs.filter(({ path }) => !volumes.some((volume) => pathOf(volume) === path));
  const place = (...words) => world.log.findIndex((line) => line.join() === words.join());
  const madeAt = ({ metadata }) => place('claim', metadata.podtenderclaim.split('/')[1]);
  const erased = (blob) => madeAt(blob) > place('snapshot') && madeAt(blob) < place('restore');
  assertNone([
    ...claims.flatMap(({ metadata, status }) =>
      status.phase === 'Bound' && !wasDeleted(metadata.name)
        ? []
        : `the claim ${metadata.name} is still ${status.phase}`,
    ),
    ...volumes.flatMap(({ metadata, status }) =>
      status.phase === 'Bound' ? [] : `the volume ${metadata.name} is ${status.phase}`,
    ),
    ...[...volumes.map(pathOf), ...forgotten].flatMap((path) => (exists(path) ? [] : `the blob ${path} was deleted`)),
    ...orphans.flatMap((blob) =>
      erased(blob) ? [] : `the blob ${blob.path} of ${blob.metadata.podtenderclaim} is leaked`,
    ),
  ]);
  const env = {
    KUBECONFIG: world.cluster.kubeconfig,
    NATS_URL: world.nats.url('reader'),
    PODTENDER_OWN_NAMESPACE: OWN_NAMESPACE,
  };
  const { code, stdout, stderr } = await podtender(['disks', 'audit'], env);
  assertNone(
    orphans.flatMap(({ path }) => (stdout.includes(path) ? [] : `the audit does not report ${path}: ${stderr}`)),
  );
  if (orphans.length === 0 && code !== 0) throw new Error(`the audit is not clean: ${stdout}${stderr}`);
}

const essence = ({ metadata, status, scheduling }) =>
  JSON.stringify([metadata.name, metadata.uid, status?.phase, status?.release, status?.succeeded, scheduling]);

function assertSame(what, actual, expected) {
  const extra = (these, those) => these.filter((each) => !those.includes(each));
  assertNone([
    ...extra(actual, expected).map((each) => `${what} has ${each}`),
    ...extra(expected, actual).map((each) => `${what} lacks ${each}`),
  ]);
}

export async function assertBusEqualsApi(world) {
  for (const [resource, path] of Object.entries(PATHS)) {
    const stored = [];
    const onMessage = ({ text }) => {
      const { object, deleted } = JSON.parse(text);
      if (!deleted) stored.push(essence(object));
    };
    await scan(world.bus, { filter: stateFilter(resource), onMessage }, AbortSignal.timeout(15_000));
    assertSame(`the bus's ${resource}`, stored, (await world.list(path)).map(essence));
  }
}

/** Departed pods are history, which a wipe loses, so this compares the pods that are pending or running. Both replicas answer in turn. */
export async function assertLookUpsEqualApi(world) {
  const expected = {};
  for (const { metadata, status } of await world.list(PATHS.pods)) {
    const id = metadata.labels?.applicationId;
    if (id && /Pending|Running/.test(status.phase))
      (expected[id] ??= { pending: 0, running: 0 })[status.phase.toLowerCase()]++;
  }
  const classes = await world.list(PATHS['runtimeclasses.node.k8s.io']);
  for (let turn = 0; turn < 6; turn++) {
    const { items, synced } = await allPages((paging) =>
      ask(world.bus, RECOVERY_LOOK_UPS.applications, { namespace: NAMESPACE, ...paging }),
    );
    const live = items.filter(({ id, pods }) => id.startsWith('app-') && pods.pending + pods.running > 0);
    deepStrictEqual(
      [synced, Object.fromEntries(live.map(({ id, pods: { pending, running } }) => [id, { pending, running }]))],
      [true, expected],
    );
    for (const { metadata, scheduling } of classes) {
      deepStrictEqual(
        (await ask(world.bus, RUNTIME_CLASS_LOOK_UPS.resolve, { name: metadata.name })).scheduling,
        scheduling,
      );
    }
  }
}
