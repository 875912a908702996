import { invalid, quoted } from "../refusal.js";

const LETTERS = ["j", "x", "a", "r", "n", "N", "u"] as const;
type Letter = (typeof LETTERS)[number];

/** Replaces each `%` and its letter. `field` names the pattern in a refusal. */
export function fillOutputPath(pattern: string, field: string, textOf: (letter: Letter) => string): string {
  if (pattern.endsWith("/"))
    throw invalid(
      field,
      `${quoted(pattern)} is a folder: name a file, such as ${quoted(`${pattern}%j.log`)}`,
    );
  return pattern.replace(/%(.?)/gs, (whole, next: string) => {
    if (next === "%") return "%";
    const letter = LETTERS.find((each) => each === next);
    if (letter) return textOf(letter);
    throw invalid(field, `has ${quoted(whole)}: use ${LETTERS.map((each) => `%${each}`).join(", ")} or %%`);
  });
}
