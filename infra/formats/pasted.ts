// What a copy from a web page, a chat or a word processor leaves in a file, and a parser reports in riddles.

export interface Damage {
  readonly offset: number;
  readonly problem: string;
}

const ODD_SPACE = "[\\u00a0\\u2000-\\u200b\\u202f\\u205f\\u3000]";
/** In a line's indentation, after its dashes, after its first key, or between the parts of JSON. */
const IN_STRUCTURE = new RegExp(`(?:^[ \\t-]*(?:[\\w./"'-]+:)?|[,:{[](?=.["{[]))(${ODD_SPACE})`, "gm");
const ANYWHERE = new RegExp(`(${ODD_SPACE})`, "g");
/** At either end of an unquoted value, or before its comment. */
const AT_EDGE = `^${ODD_SPACE}|${ODD_SPACE}(?=$|#)`;
const IN_VALUE = new RegExp(`(${AT_EDGE})`, "g");
const IN_PAIR = new RegExp(`(${AT_EDGE}|(?<=:)${ODD_SPACE})`, "g");
const FENCE = /^ *(```|~~~)/gm;

function describeSpace(space: string): string {
  const code = space.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0");
  const kind = "\u00a0\u202f".includes(space) ? "a no-break space" : "a special space";
  return `there is ${kind} (U+${code}) where a plain space belongs; type it again`;
}

function* found(text: string, pattern: RegExp, describe: (mark: string) => string): Generator<Damage> {
  for (const { index, 0: all, 1: mark = "" } of text.matchAll(pattern))
    yield { offset: index + all.length - mark.length, problem: describe(mark) };
}

/** What is wrong wherever it is not quoted, even if the file parses. */
export function* damageIn(text: string): Generator<Damage> {
  yield* found(
    text,
    FENCE,
    (mark) => `the ${mark} is a Markdown fence; keep only what is between the fences`,
  );
  yield* found(text, IN_STRUCTURE, describeSpace);
}

/** An odd space that YAML has made part of an unquoted scalar. `mayBePair`: a plain space after a colon would split it. */
export function damageInScalar(source: string, mayBePair: boolean): Damage | undefined {
  return found(source, mayBePair ? IN_PAIR : IN_VALUE, describeSpace).next().value;
}

/** The likely cause, if there is one, of an error on this line. */
export function oddSpaceIn(line: string): string | undefined {
  return found(line, ANYWHERE, describeSpace).next().value?.problem;
}
