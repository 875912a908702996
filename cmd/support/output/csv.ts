import type { Columns } from "./table.js";

/** A spreadsheet would run a text that starts like a formula. */
function cellText(value: string | number | bigint): string {
  const text = typeof value === "string" && /^\s*[=+@-]/.test(value) ? `'${value}` : String(value);
  return /[",]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

export function csv<Row>(rows: readonly Row[], columns: Columns<Row>): string[] {
  const cells = rows.map((row) => Object.values(columns).map((cell) => cell(row)));
  return [Object.keys(columns), ...cells].map((line) => line.map(cellText).join(","));
}
