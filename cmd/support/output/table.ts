import { oneLine } from "../../../infra/support/words.js";

export type Columns<Row> = Readonly<Record<string, (row: Row) => string | number | bigint>>;

const GAP = "  ";
const WIDE = /[\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}\uac00-\ud7a3\p{Emoji_Presentation}]/gu;
const WIDTHLESS = /[\p{Mn}\p{Cf}]/gu;

function widthOf(text: string): number {
  return [...text.replace(WIDTHLESS, "").replace(WIDE, "  ")].length;
}

function align(rows: readonly (readonly string[])[]): string[] {
  const cells = rows.map((row) => row.map(oneLine));
  const widths: number[] = [];
  for (const row of cells) {
    row.forEach((cell, column) => {
      widths[column] = Math.max(widths[column] ?? 0, widthOf(cell));
    });
  }
  const pad = (cell: string, column: number): string =>
    cell + " ".repeat((widths[column] ?? 0) - widthOf(cell));
  return cells.map((row) => row.map(pad).join(GAP).trimEnd());
}

/** Aligned lines under the columns' names. An empty cell shows a dash, so that `awk` counts it. */
export function table<Row>(rows: readonly Row[], columns: Columns<Row>): string[] {
  const cells = rows.map((row) => Object.values(columns).map((cell) => String(cell(row)) || "-"));
  return align([Object.keys(columns), ...cells]);
}

/** A line for each field that has a value, or for each of its values. */
export function details(fields: Readonly<Record<string, string | number | readonly string[]>>): string[] {
  return align(
    Object.entries(fields).flatMap(([name, value]) =>
      [value]
        .flat()
        .filter((item) => item !== "")
        .map((item, index) => [index === 0 ? `${name}:` : "", String(item)]),
    ),
  );
}
