import type { Timestamp } from "@bufbuild/protobuf/wkt";
import {
  AMD_GPU,
  CPU,
  GPU,
  isExtended,
  isInBytes,
  MEMORY,
  STORAGE,
} from "../../../domain/capacity/resources.js";
import { amountIn } from "../../client/wording/efficiency.js";
import { durationText, msOf } from "../../support/time.js";
import { bytesText } from "../../support/words.js";

const LABELS = new Map([
  [GPU, "GPU"],
  [AMD_GPU, "AMD GPU"],
  ["google.com/tpu", "TPU"],
  [CPU, "CPU"],
  [MEMORY, "Memory"],
  [STORAGE, "Disk"],
]);

export type Quantities = Readonly<Record<string, string>>;

export function resourceLabel(name: string): string {
  return LABELS.get(name) ?? name;
}

/** The resources of which any of them has some: GPUs first, then other devices, CPUs, memory and the rest. */
export function resourcesIn(...all: readonly (Quantities | undefined)[]): string[] {
  const names = all.flatMap((each = {}) => Object.keys(each).filter((name) => each[name] !== "0"));
  const rankOf = (name: string): number =>
    [name === GPU, name === AMD_GPU, isExtended(name), name === CPU, name === MEMORY, true].indexOf(true);
  return [...new Set(names)].sort((a, b) => rankOf(a) - rankOf(b) || a.localeCompare(b));
}

/** As `resourcesIn`. Every node offers its disk and few jobs ask for any, so that is left out until some is held. */
export function resourcesShown(
  offered: readonly (Quantities | undefined)[],
  held: readonly Quantities[],
): string[] {
  return resourcesIn(...offered).filter((name) => name !== STORAGE || held.some((each) => each[name]));
}

const NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });

export function numberText(amount: number | bigint): string {
  return NUMBERS.format(amount);
}

export function sum<Item>(items: readonly Item[], of: (item: Item) => number): number {
  return items.reduce((total, item) => total + of(item), 0);
}

export function amountText(name: string, amount: number): string {
  return isInBytes(name) ? bytesText(amount) : numberText(amount);
}

export function resourcesText(quantities: Quantities): string {
  const nameOf = (name: string): string =>
    isInBytes(name) ? resourceLabel(name).toLowerCase() : resourceLabel(name);
  return resourcesIn(quantities)
    .map((name) => `${amountText(name, amountIn(quantities[name]))} ${nameOf(name)}`)
    .join(" · ");
}

/** Such as "a, b, c and 4 more". */
export function someText(names: readonly string[], most: number): string {
  return names.slice(0, most).join(", ") + (names.length > most ? ` and ${names.length - most} more` : "");
}

export function capitalized(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** A refusal without the path of the request's field, which means nothing on a page. */
export function sentence(problem: string): string {
  return capitalized(problem.replace(/^[a-z][\w.[\]]*: /, "")).replace(/\.?$/, ".");
}

export function agoText(time: Timestamp, nowMs: number): string {
  const ms = nowMs - msOf(time);
  return ms < 10_000 ? "just now" : `${durationText(ms).replace(/(?<=[a-z]).+/, "")} ago`;
}
