import { StringDecoder } from 'node:string_decoder';
import * as z from 'zod';
import { parseOrUndefined, withoutManagedFields } from './lean-json.ts';

export const pageSchema = z.object({
  metadata: z.object({ resourceVersion: z.string(), continue: z.string().optional() }),
  items: z.array(z.unknown()).nullable(),
});
export type PageMetadata = z.infer<typeof pageSchema>['metadata'];

// Each marker has an unescaped quote followed by a word, so none can occur inside a JSON string.
const ITEMS = '"items":[';
const FIRST_ITEM = `${ITEMS}{"metadata":`;
const NEXT_ITEM = '},{"metadata":';

/**
 * Parses one page of a list item by item as it arrives, so that a page is never in memory whole. It finds the items
 * by the way the API server writes its built-in types; any other page is parsed at its end. Items may lack managedFields.
 */
export class PageReader {
  /** Known once the text before the first item has come, or at the end. */
  metadata: PageMetadata | undefined;
  readonly #decoder = new StringDecoder();
  #mode: 'unknown' | 'by-item' | 'whole' = 'unknown';
  #head = '';
  #text = '';
  /** Where to go on looking for the end of the item at the start of `#text`. */
  #searched = 0;

  /** The items that this chunk completes. */
  push(chunk: Buffer): unknown[] {
    this.#text += this.#decoder.write(chunk);
    if (this.#mode === 'unknown') this.#readHead();
    return this.#mode === 'by-item' ? this.#takeItems() : [];
  }

  /** The remaining items. Throws when the page is not whole. */
  end(): unknown[] {
    const page = pageSchema.safeParse(parseOrUndefined(this.#head + this.#text + this.#decoder.end())).data;
    if (!page) throw new Error("the API server's answer is not a whole list");
    this.metadata = page.metadata;
    return page.items ?? [];
  }

  #readHead(): void {
    const at = this.#text.indexOf(ITEMS);
    if (at === -1 || this.#text.length < at + FIRST_ITEM.length) return;
    const head = this.#text.slice(0, at + ITEMS.length);
    if (this.#text.startsWith(FIRST_ITEM, at))
      this.metadata = pageSchema.safeParse(parseOrUndefined(`${head}]}`)).data?.metadata;
    this.#mode = this.metadata ? 'by-item' : 'whole';
    if (this.metadata) [this.#head, this.#text] = [head, this.#text.slice(head.length)];
  }

  #takeItems(): unknown[] {
    const items: unknown[] = [];
    for (let end; (end = this.#text.indexOf(NEXT_ITEM, this.#searched)) !== -1;) {
      const item = parseOrUndefined(withoutManagedFields(this.#text.slice(0, end + 1)));
      // The marker can also occur inside an item, between two templates. The text before it then fails to parse.
      this.#searched = item === undefined ? end + 1 : 0;
      if (item === undefined) continue;
      items.push(item);
      this.#text = this.#text.slice(end + '},'.length);
    }
    return items;
  }
}
