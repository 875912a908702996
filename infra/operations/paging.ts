import { invalid, quoted } from "../../domain/refusal.js";
import { NOW } from "../../projections/queries/now.js";

export const DEFAULT_PAGE_SIZE = 100;
export const MAX_PAGE_SIZE = 1_000;
/** Within what gRPC clients accept by default. */
const MAX_PAGE_BYTES = 2_000_000;

/** An item's place in a listing: a position in the log, and its number among that position's items. */
export type Cursor = readonly [position: number, index: number];

export interface PageRequest {
  readonly pageSize: number;
  readonly pageToken: string;
}

/**
 * A page of the items that `from` yields, given a position to start at. The token is the next item's
 * cursor, so it holds whatever is deleted meanwhile.
 */
export function pageOf<Item>(
  { pageSize, pageToken }: PageRequest,
  from: (position: number) => Iterable<readonly [Cursor, Item]>,
  bytesOf: (item: Item) => number,
): { items: Item[]; nextPageToken: string } {
  if (pageSize < 0) throw invalid("pageSize", `${pageSize} is negative`);
  const token = /^(\d{1,15})-(\d{1,9})$/.exec(pageToken || "0-0");
  if (!token) throw invalid("pageToken", `${quoted(pageToken)} did not come from this server`);
  const [first, skipped] = [Number(token[1]), Number(token[2])];
  const size = Math.min(pageSize || DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE);
  const items: Item[] = [];
  let bytes = 0;
  for (const [[position, index], item] of from(first)) {
    if (position === first && index < skipped) continue;
    if (items.length === size || bytes > MAX_PAGE_BYTES)
      return { items, nextPageToken: `${position}-${index}` };
    items.push(item);
    bytes += bytesOf(item);
  }
  return { items, nextPageToken: "" };
}

/** For a listing that starts with the newest, whose token is the position of the last item given. */
export function positionBefore(pageToken: string): number {
  if (!/^\d{0,15}$/.test(pageToken))
    throw invalid("pageToken", `${quoted(pageToken)} did not come from this server`);
  return pageToken ? Number(pageToken) : NOW;
}
