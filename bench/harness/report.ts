import { availableParallelism, cpus, loadavg, release, totalmem, type } from "node:os";
import type { Result } from "./bench.js";
import { figure } from "./figures.js";

function verdict({ atLeast, atMost, value, against }: Result): string {
  if (atLeast === undefined && atMost === undefined) return "";
  const judged = against?.ratio ?? value;
  const isMet =
    judged >= (atLeast ?? Number.NEGATIVE_INFINITY) && judged <= (atMost ?? Number.POSITIVE_INFINITY);
  const goal = atLeast === undefined ? `≤ ${figure(atMost ?? 0)}` : `≥ ${figure(atLeast)}`;
  return `${goal}: ${isMet ? "met" : "MISSED"}`;
}

function cells(result: Result): string[] {
  const { row, title, value, unit, against } = result;
  const range = against && [Math.min(...against.ratios), Math.max(...against.ratios)].map(figure).join("–");
  const peer = against
    ? [`${against.side} ${figure(against.value)}`, `${figure(against.ratio)} (${range})`]
    : ["", ""];
  return [row, title, `${figure(value)} ${unit}`, ...peer, verdict(result)];
}

/** In Markdown. */
export function resultTable(results: readonly Result[]): string {
  const head = ["Row", "Work", "Muster", "Against", "Ratio (range)", "Goal"];
  const body = results.map(cells);
  const widths = head.map((name, at) => Math.max(name.length, ...body.map((row) => row[at]?.length ?? 0)));
  return [head, widths.map((width) => "-".repeat(width)), ...body]
    .map((row) => `| ${row.map((cell, at) => cell.padEnd(widths[at] ?? 0)).join(" | ")} |`)
    .join("\n");
}

export function hardware(): string {
  const machine = `${availableParallelism()} cores of ${cpus()[0]?.model}, ${figure(totalmem() / 2 ** 30)} GiB`;
  return `${machine}, ${type()} ${release()}, Node ${process.version}; load average ${figure(loadavg()[1] ?? 0)}`;
}
