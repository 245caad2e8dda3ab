/** Each of these libraries is imported by one package alone. */
const OWNERS = { bus: 'nats', kube: '(@kubernetes/client-node|ws)', 'azure-disks': '@azure/[^/]+' };

const rule = (name, from, to) => ({ name, severity: 'error', from, to });

module.exports = {
  forbidden: [
    rule('nothing-imports-a-service', { path: '^(packages/|services/[^/]+/)' }, { path: '^services/', pathNot: '^$1' }),
    rule(
      'workspaces-are-imported-by-name',
      { path: '^((?:packages|services)/[^/]+/)' },
      { path: '^packages/', pathNot: '^$1', dependencyTypes: ['local'] },
    ),
    rule(
      'contracts-do-no-io',
      { path: '^packages/contracts/' },
      { pathNot: '^(packages/contracts/|node_modules/zod/|package.json)' },
    ),
    ...Object.entries(OWNERS).map(([owner, library]) =>
      rule(
        `only-${owner}-imports-its-library`,
        { pathNot: `^packages/${owner}/` },
        { path: `^node_modules/${library}/` },
      ),
    ),
  ],
  options: {
    doNotFollow: 'node_modules',
    exclude: String.raw`\.test\.ts$|^(packages|services)/[^/]+/(bin|dist)/`,
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ['exports'], conditionNames: ['import', 'node', 'default'] },
  },
};
