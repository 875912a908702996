/** Quick, and may miss that two objects with their keys in another order are the same. */
export function isSame(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (typeof a !== "object" || typeof b !== "object" || a === null || b === null) return false;
  if (a instanceof Uint8Array || b instanceof Uint8Array)
    return a instanceof Uint8Array && b instanceof Uint8Array && Buffer.compare(a, b) === 0;
  if (Array.isArray(a) || Array.isArray(b)) {
    return (
      Array.isArray(a) &&
      Array.isArray(b) &&
      a.length === b.length &&
      a.every((item, at) => isSame(item, b[at]))
    );
  }
  const names = Object.keys(b);
  let at = 0;
  for (const name in a)
    if (name !== names[at++] || !isSame(Reflect.get(a, name), Reflect.get(b, name))) return false;
  return at === names.length;
}

/** Jobs come in runs of alike ones, and comparing with the last costs far less than a new key. `data` must not change. */
export function rememberingLast<Data>(keyOf: (data: Data) => string): (data: Data) => string {
  let last: { readonly data: Data; readonly key: string } | undefined;
  return (data) => {
    if (!last || !isSame(data, last.data)) last = { data, key: keyOf(data) };
    return last.key;
  };
}
