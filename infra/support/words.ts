/** Control characters, line separators and the marks that reorder text. */
const UNSAFE = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

function escaped(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

/** Text that cannot move a terminal's cursor or pass for another line. Compact JSON keeps its meaning. */
export function oneLine(text: string): string {
  return text.replace(/\r?\n|\t/g, " ").replace(UNSAFE, escaped);
}

export function pairsText(pairs: Readonly<Record<string, string | number>>): string {
  return Object.entries(pairs)
    .map(([key, value]) => `${key}=${value}`)
    .join(", ");
}

/** An enum's `HANDED_OVER` as `handed-over`. A newer server may send a value that has no name here. */
export function enumText(name: string | undefined): string {
  return (name ?? "unknown").toLowerCase().replaceAll("_", "-");
}

/** A word as a POSIX shell would need it. */
export function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** Rounded, such as `7.8Gi`. */
export function bytesText(bytes: number): string {
  const units = ["", "Ki", "Mi", "Gi", "Ti", "Pi"];
  const step = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${Number((bytes / 1024 ** step).toFixed(1))}${units[step]}`;
}
