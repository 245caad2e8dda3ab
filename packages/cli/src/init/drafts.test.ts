import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { parseManifests } from '../manifest-files.ts';
import { draftsFor } from './drafts.ts';
import { inventoryOf } from './inventory.ts';
import { render } from './render.ts';

const IMAGE = 'example.com/shop:1';
const HOOK = { 'helm.sh/hook': 'pre-install,pre-upgrade' };
const env = (values) => Object.entries(values).map(([name, value]) => ({ name, value }));

function web({ name = 'web', labels = { app: 'shop' }, annotations, container, pod, beside = [] } = {}) {
  const containers = [{ name: 'app', image: IMAGE, ...container }, ...beside];
  const template = { metadata: { labels }, spec: { containers, ...pod } };
  return { kind: 'Deployment', metadata: { name, annotations }, spec: { selector: { matchLabels: labels }, template } };
}

function hook({ name = 'shop-migrate', annotations = HOOK, metadata, container, pod, beside = [], spec } = {}) {
  const containers = [...beside, { name: 'main', image: IMAGE, command: ['shop', 'migrate'], ...container }];
  const template = { metadata, spec: { containers, ...pod } };
  return { kind: 'Job', metadata: { name, annotations }, spec: { template, ...spec } };
}

const config = (kind, name, stringData, annotations) => ({ kind, metadata: { name, annotations }, stringData });

function drafts(objects, choices) {
  const inventory = inventoryOf(parseManifests(Buffer.from(JSON.stringify(objects)), 'in.json'));
  return draftsFor(inventory, { from: [], workloads: [], ...choices });
}

/** The one Migrator for these objects, read back from what is printed. */
function init(objects, choices) {
  const found = drafts(objects, choices);
  expect([found.drafts.length, found.undecided]).toEqual([1, []]);
  const [draft] = found.drafts;
  const text = render(draft);
  return {
    ...parse(text, { version: '1.1' }),
    text,
    edits: [...draft.additions, ...draft.edits].join('\n'),
    checks: draft.checks.join('\n'),
  };
}

test('a hook becomes a Migrator, under the edits that go with it', () => {
  expect(init([web({ container: { args: ['serve'] } }), hook()]).text).toMatchInlineSnapshot(`
    "# This Migrator replaces job/shop-migrate.
    #
    # Make these edits:
    # 1. Delete job/shop-migrate (in.json).
    # 2. Add the annotation migrations.coderanger.net/required: 'true' to the pod template of deployment/web
    #    (in.json).
    # 3. Make spec.forRelease change with each release. It is now example.com/shop:1: the image of deployment/web. In
    #    a chart, use the same expression as there. If your tool cannot set it, delete the line, or the next release
    #    will wait for ever.
    #
    # Check these:
    # - The names and values below are those of this rendering. In a chart, put back their expressions.
    apiVersion: migrations.coderanger.net/v1beta1
    kind: Migrator
    metadata:
      name: web-db
    spec:
      selector:
        matchLabels:
          app: shop
      forRelease: 'example.com/shop:1'
      command: [shop, migrate]
      args: []"
  `);
});

describe('finding the migration', () => {
  test.for([
    [{ 'helm.sh/hook': 'post-install, Pre-Upgrade' }, undefined],
    [{ 'argocd.argoproj.io/hook': 'PreSync' }, undefined],
    [{}, undefined],
    [{ 'argocd.argoproj.io/hook': 'PostSync' }, 'ran after the rollout'],
    [{ 'helm.sh/hook': 'post-install' }, 'ran only on an install'],
  ])('a Job with %j is one, and a change of its time is pointed out', ([annotations, note]) => {
    const { spec, checks } = init([web(), hook({ annotations })]);
    expect([spec.command, /ran (after the rollout|only on an install)/.exec(checks)?.[0]]).toEqual([
      ['shop', 'migrate'],
      note,
    ]);
  });

  test('a test, a delete hook and a backup are none, and the message offers --from', () => {
    const backup = hook({ name: 'prepare', container: { command: ['prepare.sh'] } });
    const others = ['test', 'pre-delete'].map((name) => hook({ name, annotations: { 'helm.sh/hook': name } }));
    expect(() => drafts([web(), backup, ...others])).toThrow(/no migration in the 4 objects.*\n.*--from: prepare/);
    expect(init([web(), backup], { from: ['prepare'] }).spec.command).toEqual(['prepare.sh']);
    expect(init([web(), backup, hook()]).checks).toContain('left alone: job/prepare (pre-install, pre-upgrade)');
    expect(() => drafts([web(), backup], { from: ['other'] })).toThrow('--from other names no Job');
    expect(() => drafts([])).toThrow('the input has no Kubernetes object');
  });

  test('an init container that migrates goes from every workload, and those after it are skipped', () => {
    const initContainers = ['config', 'migrate', 'warm-up'].map((name) => ({ name, image: IMAGE, args: [name] }));
    const { spec, edits } = init(['web', 'worker'].map((name) => web({ name, pod: { initContainers } })));
    expect(spec).toMatchObject({ args: ['migrate'], job: { skipInitContainers: ['warm-up'] } });
    expect(edits).toMatch(
      /Delete the init container migrate of deployment\/web.*\nDelete .* migrate of deployment\/worker/,
    );
  });

  test.for([
    { name: 'ready', image: 'k8s-wait-for:2', args: ['job', 'shop-migrate'] },
    { name: 'wait-for-migrations', image: IMAGE },
    { name: 'init', image: IMAGE, command: ['sh', '-c', 'until ./manage.py migrate --check; do sleep 1; done'] },
  ])('the init container $name waits, so it is deleted and is no migration', (waiter) => {
    const { spec, edits } = init([web({ pod: { initContainers: [waiter] } }), hook()]);
    expect(edits).toContain(`Delete the init container ${waiter.name} of deployment/web (in.json), which waits`);
    expect([spec.job, edits.includes('Decide')]).toEqual([undefined, false]);
  });

  test("a hook after the rollout is the post step, which does not get the first step's switch", () => {
    const { spec, edits } = init([
      web(),
      hook({ name: 'after', annotations: { 'helm.sh/hook': 'post-upgrade' }, container: { env: env({ POOL: '1' }) } }),
      hook({ name: 'first', annotations: { 'helm.sh/hook': 'pre-install' }, container: { command: ['db:prepare'] } }),
      hook({ container: { env: env({ POOL: '1', SKIP_POST: '1' }) } }),
    ]);
    expect(spec).toMatchObject({
      command: ['env', 'SKIP_POST=1', 'shop', 'migrate'],
      job: { env: env({ POOL: '1' }) },
      post: { command: ['shop', 'migrate'] },
    });
    expect(edits).toMatch(/Delete job\/after[^]*Decide on job\/first.*it can stay/);
  });

  test('a Job that sets up an empty database stays, is not taken for the migration, and is not held', () => {
    const bootstrap = hook({
      name: 'init-migrations',
      annotations: { 'argocd.argoproj.io/hook': 'Sync' },
      metadata: { labels: { app: 'shop' } },
      container: { args: ['bootstrap'] },
    });
    const { spec, edits } = init([web(), bootstrap, hook()]);
    expect(spec.args).toBeUndefined();
    expect(edits).toMatch(
      /Decide on job\/init-migrations[^]*no-wait: 'true' to the pod template of job\/init-migrations/,
    );
  });

  test('the same command for another database is not dropped', () => {
    const second = hook({ name: 'logs-migrate', container: { env: env({ DB: 'logs' }) } });
    expect(init([web(), hook(), second]).edits).toContain('Decide on job/logs-migrate');
  });
});

describe('finding the application', () => {
  const role = (name, container) => web({ name, labels: { app: 'shop', role: name, version: '1' }, container });
  const flyway = hook({ container: { image: 'flyway:10' } });

  test("the selector takes in the image's workloads and no other, by labels that last", () => {
    const { spec, checks } = init([role('web'), role('worker'), role('db', { image: 'postgres:16' }), hook()]);
    expect([spec.selector, spec.templateSelector.matchLabels]).toEqual([
      { matchLabels: { app: 'shop' }, matchExpressions: [{ key: 'role', operator: 'In', values: ['web', 'worker'] }] },
      { app: 'shop', role: 'web' },
    ]);
    expect(checks).toContain('holds no pod of deployment/db');
  });

  test('where labels cannot tell pods apart, the edit is named', () => {
    const twin = web({ name: 'proxy', container: { image: 'nginx:1' } });
    expect(init([web(), twin, hook()]).edits).toMatch(/no-wait: 'true' to the pod template of deployment\/proxy/);
    const { spec, edits } = init([web({ labels: { a: '1' } }), web({ name: 'worker', labels: { b: '1' } }), hook()], {
      workloads: ['web', 'worker'],
    });
    expect(spec.selector).toEqual({ matchLabels: { 'podtender.io/migrator': 'web-db' } });
    expect(edits).toContain('Add the label podtender.io/migrator: web-db');
  });

  test('with an image of its own, a guess is called one, and among several none is made', () => {
    const { spec, checks } = init([role('web'), role('db', { image: 'postgres:16' }), flyway]);
    expect([spec.image, spec.forRelease]).toEqual(['flyway:10', IMAGE]);
    expect(checks).toContain('deployment/web is taken for the application');
    const several = [role('web'), role('api', { image: 'api:2' }), flyway];
    expect(drafts(several)).toEqual({ drafts: [], undecided: [expect.stringContaining('--workload')] });
    expect(init(several, { workloads: ['deployment/api'] }).spec.forRelease).toBe('api:2');
    expect(drafts([hook()]).undecided).toEqual([expect.stringContaining('has no application')]);
  });

  test('each application of the input gets its own Migrator', () => {
    const api = { image: 'api:2' };
    const found = drafts([role('web'), role('api', api), hook(), hook({ name: 'api-migrate', container: api })]);
    expect(found.drafts.map(({ migrator }) => migrator.spec.forRelease)).toEqual([IMAGE, 'api:2']);
  });

  test("the Migrator is in its workload's sync wave, and its Job does not take the hook's name", () => {
    const annotations = { 'argocd.argoproj.io/sync-wave': '-1' };
    const { metadata } = init([web({ annotations }), hook({ name: 'web-db-migrations' })]);
    expect(metadata).toEqual({ name: 'web-schema', annotations });
  });
});

describe('what is carried over', () => {
  test('only what differs from the application', () => {
    const resources = { limits: { memory: '1Gi' } };
    const nodeSelector = { pool: 'main' };
    const { spec, edits, checks } = init([
      web({ container: { env: env({ HOST: 'pool', NAME: 'shop', PORT: 80 }) }, pod: { nodeSelector } }),
      hook({
        metadata: {
          labels: { app: 'shop', 'db-client': 'yes' },
          annotations: { ...HOOK, 'linkerd.io/inject': 'disabled' },
        },
        container: { env: env({ HOST: 'primary', NAME: 'shop', LOCK: 'on' }), resources, workingDir: '/db' },
        pod: { serviceAccountName: 'owner', nodeSelector },
        spec: { backoffLimit: 0, activeDeadlineSeconds: 600 },
      }),
    ]);
    expect([spec.labels, spec.annotations]).toEqual([{ 'db-client': 'yes' }, { 'linkerd.io/inject': 'disabled' }]);
    expect(spec.job).toEqual({
      env: env({ HOST: 'primary', LOCK: 'on' }),
      serviceAccountName: 'owner',
      resources,
      backoffLimit: 0,
      deadline: '600s',
    });
    expect(checks).toContain('did not have: PORT');
    expect(edits).toContain('Make the command change to /db');
  });

  test("a sidecar goes by the application's name for it, and one that it lacks must be added", () => {
    const proxy = (name) => ({ name, image: 'sql-proxy:2' });
    const { spec, edits } = init([
      web({ beside: [proxy('db')] }),
      hook({ beside: [proxy('sql'), { name: 'vpn', image: 'vpn:1' }] }),
    ]);
    expect(spec).toMatchObject({ container: 'app', command: ['shop', 'migrate'], job: { sidecars: ['db', 'vpn'] } });
    expect(edits).toContain('Add the sidecar vpn of job/shop-migrate to deployment/web');
  });

  const reading = (name) => ({
    container: { envFrom: [{ secretRef: { name } }], volumeMounts: [{ name, mountPath: '/etc/shop' }] },
    pod: { volumes: [{ name, secret: { secretName: name } }] },
  });

  test("a hook's copy of the application's Secret is not needed, and is deleted", () => {
    const secrets = [config('Secret', 'db', { URL: 'same' }), config('Secret', 'copy', { URL: 'same' }, HOOK)];
    const { spec, edits } = init([web(reading('db')), hook(reading('copy')), ...secrets]);
    expect([spec.job, edits.includes('Mount')]).toEqual([undefined, false]);
    expect(edits).toContain('Delete secret/copy (in.json), which only the hook uses.');
  });

  test("a Secret of the hook's own is read, wins over the application's variable, and must outlast the hooks", () => {
    const fleeting = { ...HOOK, 'helm.sh/hook-delete-policy': 'hook-succeeded' };
    const objects = [web({ container: { env: env({ URL: 'app' }) } }), hook(reading('owner'))];
    const { spec, edits } = init([...objects, config('Secret', 'owner', { URL: 'other' }, fleeting)]);
    expect(spec.job).toEqual({
      env: [{ name: 'URL', valueFrom: { secretKeyRef: { name: 'owner', key: 'URL' } } }],
      envFrom: [{ secretRef: { name: 'owner' } }],
    });
    expect(edits).toMatch(/Mount the volume owner .* at \/etc\/shop[^]*Remove the hook annotations from secret\/owner/);
  });
});

describe('what is printed', () => {
  test.for([
    { env: env({ DB_PASS: 'hunter2' }) },
    { env: env({ PASSWORD_OF_OWNER: 'hunter2' }) },
    { env: env({ URL: 'postgres://shop:hunter2@db/shop' }) },
    { env: env({ CONNECTION: 'Host=db;Password=hunter2' }) },
    { env: env({ OTHER: 'in-the-secret' }) },
    { args: ['--password', 'hunter2'] },
    { args: ['-password=hunter2', 'in-the-secret', btoa('in-the-secret')] },
    { args: ['PGPASSWORD="a hunter2" psql'] },
    { args: ['mysql -h db -phunter2 <up.sql'] },
  ])('has no secret value of %j, and says so', (container) => {
    const secret = { kind: 'Secret', metadata: { name: 's' }, data: { any: btoa('in-the-secret') } };
    const { text, edits } = init([web(), hook({ container }), secret]);
    expect(text).not.toMatch(new RegExp(`hunter2|in-the-secret|${secret.data.any}`));
    expect(edits).toContain('Replace each REDACTED');
  });

  test('keeps references to secrets, and a script, as they are', () => {
    const args = ['--password', '$(PW)', 'psql postgres://u:$PW@db \\\n\t--token="$T"\n', 'db:migrate', 'no', '010'];
    expect(init([web(), hook({ container: { args } })]).spec.args).toEqual(args);
  });

  test('lets no name break out of a comment, drive the terminal or be run by Helm', () => {
    const { text, kind } = init([web(), hook({ name: 'migrate\nkind: Pod\u001b{{ fail }}' })]);
    expect([kind, text.includes('\u001b'), text.includes('{{')]).toEqual(['Migrator', false, false]);
  });
});
