/** The index at which the item is, or belongs, in a sorted list. */
export function bisect<Item, Key>(
  sorted: readonly Item[],
  item: Key,
  compare: (a: Item, b: Key) => number,
): number {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (compare(sorted[middle] as Item, item) < 0) low = middle + 1;
    else high = middle;
  }
  return low;
}
