import { splitResource, type Checkpoint } from '@podtender/contracts';

function spellings({ resource, names }: Checkpoint): string[] {
  const { plural, group } = splitResource(resource);
  const bare = [plural, ...(names ? [names.singular, names.kind.toLowerCase(), ...names.shortNames] : [])];
  return group ? [...bare, ...bare.map((name) => `${name}.${group}`)] : bare;
}

/** The feed that a user means by `po`, `Pod`, `deploy` or `deployments.v1.apps`. */
export function resolveResource(given: string, feeds: Checkpoint[]): Checkpoint {
  const wanted = given
    .toLowerCase()
    .replace(/\.v\d+((alpha|beta)\d+)?(?=\.|$)/, '')
    .replace(/\.$/, '');
  const matches = feeds.filter((feed) => spellings(feed).includes(wanted));
  const resources = (among: Checkpoint[]): string[] => [...new Set(among.map(({ resource }) => resource))].sort();
  const match =
    matches.findLast(({ resource }) => resource === wanted) ??
    (resources(matches).length === 1 ? matches.at(-1) : undefined);
  if (match) return match;
  if (matches.length > 0) throw new Error(`"${given}" could be ${resources(matches).join(' or ')}; add the group`);
  if (feeds.length === 0) throw new Error('nothing is on the bus yet; see `podtender status`');
  throw new Error(
    `"${given}" is not watched; the bus has ${resources(feeds).join(', ')}. Add it to the watcher's --resources`,
  );
}
