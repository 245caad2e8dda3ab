// Each marker has an unescaped quote followed by a word, so neither can occur inside a JSON string.
const MANAGED_FIELDS = ',"managedFields":[';
const SPEC_AFTER_METADATA = '}]},"spec":';

export function parseOrUndefined(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/**
 * Cuts out managedFields, which are half of a pod's JSON and most of its parse time. This relies on their being last in
 * the metadata and containing no nested array.
 */
export function withoutManagedFields(text: string): string {
  const start = text.indexOf(MANAGED_FIELDS);
  const end = start === -1 ? -1 : text.indexOf('}]}', start);
  const cuttable = end !== -1 && text.startsWith(SPEC_AFTER_METADATA, end);
  return cuttable ? text.slice(0, start) + text.slice(end + '}]'.length) : text;
}
