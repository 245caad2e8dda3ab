const ORDERED = /^[1-9][0-9]*$/;

/** Compares resourceVersions as text, since a number would lose digits. False if either is not a positive integer. */
export function isOlder(version: string | undefined, than: string | undefined): boolean {
  if (version === undefined || than === undefined || !ORDERED.test(version) || !ORDERED.test(than)) return false;
  return version.length === than.length ? version < than : version.length < than.length;
}
