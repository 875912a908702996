type Pair = [one: unknown, other: unknown, path: string];

function partsOf(value: object): Map<string, unknown> {
  if (value instanceof Map) return partsOf([...value].flat());
  if (value instanceof Set) return partsOf([...value]);
  return new Map(Object.entries(value).filter(([, part]) => part !== undefined));
}

/** Where two pieces of plain data differ, if they do. It copes with cycles, and minds the order of maps and sets. */
export function differenceOf(first: unknown, second: unknown): string | undefined {
  const compared = new Map<object, Set<object>>();
  const pairs: Pair[] = [[first, second, "state"]];
  for (const [one, other, path] of pairs) {
    if (one === other || Object.is(one, other)) continue;
    if (typeof one !== "object" || typeof other !== "object" || !one || !other)
      return `${path} is ${one} in one and ${other} in the other`;
    const partners = compared.get(one) ?? new Set();
    if (partners.has(other)) continue;
    compared.set(one, partners.add(other));
    const [ones, others] = [partsOf(one), partsOf(other)];
    for (const key of new Set([...ones.keys(), ...others.keys()]))
      pairs.push([ones.get(key), others.get(key), `${path}.${key}`]);
  }
  return undefined;
}
