import type { Timestamp } from "@bufbuild/protobuf/wkt";
import { parseQuantity } from "../../../domain/capacity/quantity.js";
import { CPU, GPU, MEMORY, STORAGE } from "../../../domain/capacity/resources.js";
import { durationText, msOf } from "../../support/time.js";
import { bytesText } from "../../support/words.js";

const LABELS = new Map([
  [CPU, "CPU"],
  [MEMORY, "Memory"],
  [GPU, "GPU"],
  [STORAGE, "disk"],
]);

export type Quantities = Readonly<Record<string, string>>;

export function resourceLabel(name: string): string {
  return LABELS.get(name) ?? name;
}

export function amountIn(quantities: Quantities | undefined, name: string): number {
  return Number(parseQuantity(quantities?.[name] ?? "0")?.nanos ?? 0n) / 1e9;
}

export function numberText(amount: number | bigint): string {
  return amount.toLocaleString("en", { maximumFractionDigits: 2 });
}

export function amountText(name: string, amount: number): string {
  return name === MEMORY || name === STORAGE ? bytesText(amount) : numberText(amount);
}

export function resourcesText(quantities: Quantities): string {
  const nameOf = (name: string): string => (name === MEMORY ? name : resourceLabel(name));
  return Object.keys(quantities)
    .map((name) => `${amountText(name, amountIn(quantities, name))} ${nameOf(name)}`)
    .join(" · ");
}

export function agoText(time: Timestamp, nowMs: number): string {
  const ms = nowMs - msOf(time);
  return ms < 10_000 ? "just now" : `${durationText(ms).replace(/(?<=[a-z]).+/, "")} ago`;
}

/** Output as a terminal would leave it: no colour codes, and only the last state of a line that redraws itself. */
export function screenText(raw: string): string {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: terminal escapes are what it removes
  const lines = raw.replace(/\x1b\[[0-?]*[ -/]*[@-~]/g, "").split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}
