// The `-o` and `-O` formats of squeue and sinfo.
import { invalid, quoted } from "../../../domain/refusal.js";
import type { Options } from "../../../infra/formats/slurm/options.js";
import { oneLine } from "../../../infra/support/words.js";

const NAMED_WIDTH = 20;

/** Its letter for `-o`, its names for `-O`, its heading, and its text. */
export type Field<Row> = readonly [
  letter: string,
  names: string,
  heading: string,
  textOf: (row: Row) => string | number,
];

export interface Column<Row> {
  readonly field: Field<Row>;
  /** 0 is as wide as its text. */
  readonly width: number;
  readonly isRight: boolean;
  readonly suffix: string;
}

export interface Format<Row> {
  readonly prefix: string;
  readonly columns: Column<Row>[];
}

export function fieldWith<Row>(fields: readonly Field<Row>[], letter: string): Field<Row> {
  const field = fields.find(([each]) => each === letter && each !== "");
  if (field) return field;
  throw invalid(
    "",
    `there is no field %${letter}: use ${fields.flatMap(([each]) => (each ? `%${each}` : [])).join(" ")}`,
  );
}

function byLetters<Row>(fields: readonly Field<Row>[], asked: string): Format<Row> {
  const text = asked.replace("%all", fields.flatMap(([letter]) => (letter ? `%${letter}` : [])).join("|"));
  const columns = [...text.matchAll(/%(\.?)(\d{0,4})(.?)([^%]*)/gs)].map(
    ([, dot, width, letter = "", suffix = ""]) => ({
      field: fieldWith(fields, letter),
      width: Number(width),
      isRight: dot === ".",
      suffix,
    }),
  );
  return { prefix: text.split("%")[0] ?? "", columns };
}

function byNames<Row>(fields: readonly Field<Row>[], text: string): Format<Row> {
  const columns = text.split(",").map((item) => {
    const [, name = "", dot, width = NAMED_WIDTH, suffix = ""] =
      /^([^:]*)(?::(\.?)(\d{0,4})(.*))?$/s.exec(item) ?? [];
    const field = fields.find(([, names]) => names.split(" ").includes(name.toLowerCase()));
    if (!field)
      throw invalid(
        "",
        `there is no field ${quoted(name)}: use ${fields.map(([, names]) => names.split(" ")[0]).join(", ")}`,
      );
    return { field, width: Number(width), isRight: dot === ".", suffix };
  });
  return { prefix: "", columns };
}

export function formatOf<Row>(
  fields: readonly Field<Row>[],
  options: Options,
  otherwise: string,
): Format<Row> {
  return (
    options.read("Format", (text) => byNames(fields, text)) ??
    options.read("format", (text) => byLetters(fields, text)) ??
    byLetters(fields, otherwise)
  );
}

export function fitted(text: string, width: number, isRight: boolean): string {
  return width === 0 ? text : text.slice(0, width)[isRight ? "padStart" : "padEnd"](width);
}

/** With no row, the heading. */
export function lineOf<Row>({ prefix, columns }: Format<Row>, row?: Row): string {
  let line = prefix;
  for (const {
    field: [, , heading, textOf],
    width,
    isRight,
    suffix,
  } of columns)
    line += fitted(row ? oneLine(String(textOf(row))) : heading, width, isRight) + suffix;
  return line;
}

export function printLines(lines: readonly string[]): void {
  if (lines.length > 0) process.stdout.write(`${lines.join("\n")}\n`);
}

export function printTable<Row>(format: Format<Row>, rows: readonly Row[], options: Options): void {
  printLines([
    ...(options.has("noheader") ? [] : [lineOf(format)]),
    ...rows.map((row) => lineOf(format, row)),
  ]);
}

/** For `--sort`, such as `-t,i`. */
export function orderOf<Row>(fields: readonly Field<Row>[], text: string): (a: Row, b: Row) => number {
  const { compare } = new Intl.Collator("en", { numeric: true });
  const keys = text.split(",").map((key) => ({
    sign: key.startsWith("-") ? -1 : 1,
    textOf: fieldWith(fields, key.replace(/^[+-]/, ""))[3],
  }));
  return (a, b) =>
    keys.reduce(
      (order, { sign, textOf }) => order || sign * compare(String(textOf(a)), String(textOf(b))),
      0,
    );
}
