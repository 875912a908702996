/** Control characters, line separators and the marks that reorder text. */
const UNSAFE = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

function escaped(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

/** Text that cannot move a terminal's cursor or pass for another line. Compact JSON keeps its meaning. */
export function oneLine(text: string): string {
  return text.replace(/\r?\n|\t/g, " ").replace(UNSAFE, escaped);
}

/** As `oneLine`, but lines and tabs stay. */
export function safeLines(text: string): string {
  return text.replace(UNSAFE, (character) => ("\n\t".includes(character) ? character : escaped(character)));
}

export function plural(count: number | bigint, noun: string): string {
  return `${count} ${noun}${Number(count) === 1 ? "" : "s"}`;
}

export function pairsText(pairs: Readonly<Record<string, string | number>>): string {
  return Object.entries(pairs)
    .map(([key, value]) => `${key}=${value}`)
    .join(", ");
}
