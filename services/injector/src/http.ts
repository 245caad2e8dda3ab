/** A stub schema compiler, so that fastify does not load its own two, which cost memory. zod checks the bodies. */
function unused(): never {
  throw new Error('routes take no JSON Schema');
}

/** What every fastify server is made with. */
export const SERVER_OPTIONS = {
  requestTimeout: 10_000,
  // No body is merged into another object, so fastify's scans for prototype poisoning are not needed.
  onProtoPoisoning: 'ignore',
  onConstructorPoisoning: 'ignore',
  schemaController: { compilersFactory: { buildValidator: unused, buildSerializer: unused } },
} as const;
