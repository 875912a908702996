const BYTE_UNIT = /^(?:([kmgtp])(i?)b?|b|bytes?)$/i;

/** The bytes in one of a unit such as GB or MiB, or undefined for any other unit. */
export function bytesIn(unit: string): number | undefined {
  const [whole, prefix, binary] = BYTE_UNIT.exec(unit) ?? [];
  if (!whole) return undefined;
  return prefix ? (binary ? 1024 : 1000) ** ("kmgtp".indexOf(prefix.toLowerCase()) + 1) : 1;
}

/** Undefined if the two units measure different things. An amount with no unit takes the other's. */
export function convert(amount: number, from: string, to: string): number | undefined {
  if (from === "" || to === "" || from.toLowerCase() === to.toLowerCase()) return amount;
  const [fromBytes, toBytes] = [bytesIn(from), bytesIn(to)];
  return fromBytes && toBytes ? (amount * fromBytes) / toBytes : undefined;
}
