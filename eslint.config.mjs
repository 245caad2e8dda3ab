import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import { readdirSync } from 'node:fs';
import typescript from 'typescript-eslint';

const services = readdirSync(new URL('services', import.meta.url)).map((name) => `@podtender/${name}`);

/** Each of these is imported by one package alone. */
const OWNED = {
  bus: { regex: '^nats$', message: 'Use @podtender/bus.' },
  kube: { regex: '^(@kubernetes/client-node|ws$)', message: 'Use @podtender/kube.' },
  disks: { regex: '^@azure/', message: 'Use @podtender/disks.' },
  cli: { regex: `^(${services.join('|')})(/|$)`, message: 'Services import packages, never each other.' },
};
const ACROSS = { regex: String.raw`^(\.\./)+([\w-]+/)+src/`, message: 'Import another workspace by its name.' };
const NO_IO = { regex: '^(node:|@podtender/)', message: 'The contracts do no I/O, and depend on no other package.' };

function importsFor(owner, ...further) {
  const others = Object.entries(OWNED).flatMap(([name, pattern]) => (name === owner ? [] : pattern));
  return { 'no-restricted-imports': ['error', { patterns: [...others, ACROSS, ...further] }] };
}

const source = { files: ['{packages,services}/*/src/**/*.ts'], ignores: ['**/*.test.ts'] };

export default defineConfig(
  { ignores: ['**/dist/'] },
  js.configs.recommended,
  typescript.configs.recommended,
  {
    files: ['**/*.mjs'],
    languageOptions: {
      globals: { process: 'readonly', console: 'readonly', URL: 'readonly', setInterval: 'readonly' },
    },
  },
  {
    ...source,
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      ...importsFor(),
      complexity: ['error', { max: 15, variant: 'modified' }],
      eqeqeq: 'error',
      'max-depth': ['error', 3],
      'max-params': ['error', 4],
      '@typescript-eslint/consistent-type-assertions': ['error', { assertionStyle: 'never' }],
      '@typescript-eslint/explicit-module-boundary-types': 'error',
      '@typescript-eslint/no-non-null-assertion': 'error',
      '@typescript-eslint/switch-exhaustiveness-check': 'error',
    },
  },
  Object.keys(OWNED).map((name) => ({ ...source, files: [`packages/${name}/src/**/*.ts`], rules: importsFor(name) })),
  { ...source, files: ['packages/contracts/src/**/*.ts'], rules: importsFor(undefined, NO_IO) },
);
