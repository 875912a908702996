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

/** Beyond this many, moving items one by one costs more than a sort. */
const FEW = 4;

/** Restores the order of a list in which only the `moved` items may be out of place. */
export function resort<Item>(
  list: Item[],
  moved: readonly Item[],
  compare: (a: Item, b: Item) => number,
): void {
  if (moved.length > FEW) {
    list.sort(compare);
    return;
  }
  for (const item of moved) list.splice(list.indexOf(item), 1);
  for (const item of moved) list.splice(bisect(list, item, compare), 0, item);
}
