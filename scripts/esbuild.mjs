import { build } from 'esbuild';

export function bundle(options) {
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
    external: ['@fastify/ajv-compiler', '@fastify/fast-json-stringify-compiler', 'light-my-request'],
    logLevel: 'warning',
    ...options,
  });
}
