const ORDERED = /^[1-9][0-9]*$/;

/** False too when either has a form that allows no ordering. They stay text: a number would lose digits. */
export function isOlder(version: string | undefined, than: string | undefined): boolean {
  if (version === undefined || than === undefined || !ORDERED.test(version) || !ORDERED.test(than)) return false;
  return version.length === than.length ? version < than : version.length < than.length;
}
