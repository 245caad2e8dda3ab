/** Bodies are checked with zod. Naming compilers of our own keeps fastify from loading its two, and their memory. */
function unused(): never {
  throw new Error('routes take no JSON Schema');
}

/** What every fastify server is made with. */
export const SERVER_OPTIONS = {
  requestTimeout: 10_000,
  // Nothing merges a body into another object, so the two scans of each one would guard nothing.
  onProtoPoisoning: 'ignore',
  onConstructorPoisoning: 'ignore',
  schemaController: { compilersFactory: { buildValidator: unused, buildSerializer: unused } },
} as const;
