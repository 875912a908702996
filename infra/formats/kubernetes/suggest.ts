/** Edits between two words, where swapping neighbours counts as one. */
function distance(from: string, to: string): number {
  const width = to.length + 1;
  const costs: number[] = [];
  const at = (row: number, column: number): number => costs[row * width + column] ?? 0;
  for (let row = 0; row <= from.length; row++) {
    for (let column = 0; column <= to.length; column++) {
      if (row === 0 || column === 0) {
        costs.push(row + column);
        continue;
      }
      const replace = at(row - 1, column - 1) + (from[row - 1] === to[column - 1] ? 0 : 1);
      const swapped = row > 1 && from[row - 1] === to[column - 2] && from[row - 2] === to[column - 1];
      const swap = swapped ? at(row - 2, column - 2) + 1 : replace;
      costs.push(Math.min(replace, swap, at(row - 1, column) + 1, at(row, column - 1) + 1));
    }
  }
  return at(from.length, to.length);
}

const MAX_WORD_LENGTH = 64;
const MAX_LISTED = 14;

/** The end of a message about a word that is not among the choices. */
export function suggestion(word: string, choices: readonly string[]): string {
  const typed = word.slice(0, MAX_WORD_LENGTH).toLowerCase();
  const [nearest] = choices
    .map((choice) => ({ choice, edits: distance(typed, choice.toLowerCase()) }))
    .sort((one, other) => one.edits - other.edits);
  if (nearest && nearest.edits <= Math.max(1, typed.length / 3)) return `; did you mean "${nearest.choice}"?`;
  return choices.length > 0 && choices.length <= MAX_LISTED ? `; expected one of ${choices.join(", ")}` : "";
}
