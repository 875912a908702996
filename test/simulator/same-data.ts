interface Pair {
  readonly one: unknown;
  readonly other: unknown;
  readonly key: string | number;
  readonly parent?: Pair;
}

const pathOf = ({ parent, key }: Pair): string => (parent ? `${pathOf(parent)}.${key}` : `${key}`);

const listed = (value: object): object => (value instanceof Map || value instanceof Set ? [...value] : value);

/** Where two pieces of plain data differ, if they do. It copes with cycles, and minds the order of maps and sets. */
export function differenceOf(first: unknown, second: unknown): string | undefined {
  const compared = new Map<object, object[]>();
  const pairs: Pair[] = [{ one: first, other: second, key: "state" }];
  for (const parent of pairs) {
    const { one, other } = parent;
    if (typeof one !== "object" || typeof other !== "object" || !one || !other)
      return `${pathOf(parent)} is ${one} in one and ${other} in the other`;
    const partners = compared.get(one) ?? [];
    if (partners.includes(other)) continue;
    compared.set(one, [...partners, other]);
    const [ones, others] = [listed(one), listed(other)];
    const compare = (key: string | number): void => {
      const [one, other] = [ones[key], others[key]];
      if (one !== other && !Object.is(one, other)) pairs.push({ one, other, key, parent });
    };
    if (Array.isArray(ones) && Array.isArray(others)) {
      for (let index = 0; index < Math.max(ones.length, others.length); index++) compare(index);
      continue;
    }
    for (const key of Object.keys(ones)) compare(key);
    for (const key of Object.keys(others)) if (!(key in ones)) compare(key);
  }
  return undefined;
}
