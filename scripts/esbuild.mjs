import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { build } from 'esbuild';

const UNUSED = `function unused() { throw new Error("client-node's API clients are not bundled"); }
export { unused as createConfiguration, unused as ServerConfiguration, unused as Headers };`;

/** client-node only reads kubeconfigs here. Its API clients and their fetch would be a third of every bundle. */
const kubeconfigOnly = {
  name: 'kubeconfig-only',
  setup(builder) {
    builder.onResolve({ filter: /^(\.\/gen\/index\.js|node-fetch)$/ }, ({ importer }) =>
      /client-node.dist.config\.js$/.test(importer) ? { path: 'api-clients', namespace: 'unused' } : undefined,
    );
    builder.onLoad({ filter: /./, namespace: 'unused' }, () => ({ contents: UNUSED }));
  },
};

export function bundle({ plugins = [], external = [], ...options }) {
  return build({
    bundle: true,
    platform: 'node',
    target: 'node20',
    format: 'esm',
    // V8 keeps the source in memory. Names stay, so that a stack trace can be read.
    minifyWhitespace: true,
    minifySyntax: true,
    lineLimit: 200,
    legalComments: 'external',
    loader: { '.sh': 'text', '.yaml': 'text', '': 'text' },
    banner: {
      js: "import { createRequire as requireFrom } from 'node:module'; const require = requireFrom(import.meta.url);",
    },
    // fastify requires these only when it is given no compilers of ours, or is asked to inject a request.
    external: ['@fastify/ajv-compiler', '@fastify/fast-json-stringify-compiler', 'light-my-request', ...external],
    plugins: [kubeconfigOnly, ...plugins],
    logLevel: 'warning',
    ...options,
  });
}

/** By rename, so that a process that is starting never reads half a file. */
function place(path, contents, mode) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(`${path}.${process.pid}`, contents, { mode });
  renameSync(`${path}.${process.pid}`, path);
}

/** Services share their libraries as chunks, so a process holds one copy of each, and only of those that it uses. */
export async function bundleProduct(dir, plugins = []) {
  const services = readdirSync('services').map((name) => [name, `services/${name}/src/service.ts`]);
  const entryPoints = {
    cli: 'packages/cli/src/main.ts',
    run: 'packages/cli/src/run.ts',
    ...Object.fromEntries(services),
  };
  const common = { outdir: dir, outExtension: { '.js': '.mjs' }, write: false, plugins };
  const builds = await Promise.all([
    bundle({ ...common, entryPoints, outdir: join(dir, 'lib'), splitting: true }),
    bundle({ ...common, entryPoints: { waiter: 'services/injector/src/waiter.ts' } }),
    // The client's users pass in schemas of their own, so they and it must share one zod.
    bundle({ ...common, entryPoints: { client: 'packages/client/src/main.ts' }, external: ['zod'] }),
  ]);
  const files = builds.flatMap(({ outputFiles }) => outputFiles).filter(({ contents }) => contents.length > 0);
  for (const { path, contents } of files) place(path, contents);
  for (const name of readdirSync(join(dir, 'lib')))
    if (!files.some(({ path }) => path === resolve(dir, 'lib', name))) rmSync(join(dir, 'lib', name));
  place(join(dir, 'LICENSE'), readFileSync('LICENSE'));
  place(join(dir, 'podtender.mjs'), readFileSync('packages/cli/bin/podtender.mjs'), 0o755);
}
