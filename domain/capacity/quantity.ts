const NANO = 1_000_000_000n;
const NANOS_PER_MILLI = 1_000_000n;
/** Kubernetes caps a quantity at the largest int64. */
const MAX_NANOS = (2n ** 63n - 1n) * NANO;
const MAX_LENGTH = 64;
const MAX_EXPONENT = 100;

const DECIMAL_SUFFIXES = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const SPELLING = /^([+-]?)(\d*)(?:\.(\d*))?(?:([KMGTPE]i)|[eE]([+-]?\d+)|([numkMGTPE]?))$/;

export type Notation = "binary" | "decimal" | "exponent";

/** A Kubernetes quantity, exact to a billionth as Kubernetes is. */
export interface Quantity {
  readonly nanos: bigint;
  readonly notation: Notation;
}

export const QUANTITY_HINT = "write a number with an optional unit, such as 2, 500m, 64Mi or 1.5G";

function divideUp(value: bigint, divisor: bigint): bigint {
  return (value + divisor - 1n) / divisor;
}

/** Undefined if the text is no quantity or is out of range. What is finer than 1n rounds away from 0. */
export function parseQuantity(text: string): Quantity | undefined {
  const match = text.length <= MAX_LENGTH ? SPELLING.exec(text) : null;
  if (!match) return undefined;
  const [, sign, whole = "", fraction = "", binary, exponent, decimal] = match;
  if (whole + fraction === "" || Math.abs(Number(exponent ?? 0)) > MAX_EXPONENT) return undefined;

  const suffixPower = decimal === undefined ? 0 : 3 * DECIMAL_SUFFIXES.indexOf(decimal) - 9;
  const power = 9 + suffixPower + Number(exponent ?? 0) - fraction.length;
  const digits = BigInt(whole + fraction) << BigInt(10 * BINARY_SUFFIXES.indexOf(binary ?? ""));
  const nanos = power >= 0 ? digits * 10n ** BigInt(power) : divideUp(digits, 10n ** BigInt(-power));
  if (nanos > MAX_NANOS) return undefined;
  const notation = binary ? "binary" : exponent === undefined ? "decimal" : "exponent";
  return { nanos: sign === "-" ? -nanos : nanos, notation };
}

/** Divides by the base as often as it goes evenly, up to `most` times. */
function reduce(value: bigint, base: bigint, most: number): [bigint, number] {
  let [rest, times] = [value, 0];
  for (; times < most && rest % base === 0n; times++) rest /= base;
  return [rest, times];
}

/** Kubernetes' canonical form: no fraction, and the largest unit that loses nothing. */
export function formatQuantity({ nanos, notation }: Quantity): string {
  if (nanos === 0n) return "0";
  if (nanos < 0n) return `-${formatQuantity({ nanos: -nanos, notation })}`;
  if (notation === "binary" && nanos % NANO === 0n && nanos >= 1024n * NANO) {
    const [digits, steps] = reduce(nanos / NANO, 1024n, BINARY_SUFFIXES.length - 1);
    return `${digits}${BINARY_SUFFIXES[steps]}`;
  }
  const [digits, steps] = reduce(nanos, 1000n, DECIMAL_SUFFIXES.length - 1);
  if (notation !== "exponent") return `${digits}${DECIMAL_SUFFIXES[steps]}`;
  const power = 3 * steps - 9;
  return power === 0 ? `${digits}` : `${digits}e${power}`;
}

/** The amount that the scheduler counts: thousandths, rounded up. */
export function toMillis({ nanos }: Quantity): bigint {
  return nanos < 0n ? -divideUp(-nanos, NANOS_PER_MILLI) : divideUp(nanos, NANOS_PER_MILLI);
}

export function fromMillis(millis: bigint, notation: Notation): Quantity {
  return { nanos: millis * NANOS_PER_MILLI, notation };
}
