import { InvalidArgumentError } from "@commander-js/extra-typings";
import { parseQuantity, QUANTITY_HINT } from "../../../domain/capacity/quantity.js";
import { durationOf } from "../../../infra/client/times.js";

const MAX_UINT32 = 2 ** 32 - 1;
const DECIMAL = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;

/** Commander puts the option and its value before this sentence. */
export function refuse(advice: string): never {
  throw new InvalidArgumentError(`${advice.charAt(0).toUpperCase()}${advice.slice(1)}.`);
}

/** Milliseconds. A bare number is refused: Slurm reads it as minutes, and Kubernetes as seconds. */
export function parseDuration(text: string): number {
  const ms = durationOf(text);
  if (ms === undefined) refuse("write a duration with its unit, such as 30s, 15m, 1h30m or 2d");
  if (ms <= 0 || ms > MAX_UINT32 * 1000) refuse("a duration must be from 1ms to 136 years");
  return ms;
}

/** Checks a Kubernetes quantity, and keeps its spelling. */
export function parseQuantityText(text: string): string {
  const quantity = parseQuantity(text);
  if (!quantity) refuse(QUANTITY_HINT);
  if (quantity.nanos < 0n) refuse("it cannot be negative");
  return text;
}

/** A unit is needed: Kubernetes reads `512` as bytes and `512m` as half a byte, and nobody means either. */
export function parseMemory(text: string): string {
  if (!/([KMGTPE]i|[kMGTPE])$/.test(text) || !parseQuantity(text)) {
    refuse("write an amount of memory with its unit, such as 512Mi, 16Gi or 2G");
  }
  return parseQuantityText(text);
}

export function wholeNumber(least: number, most = MAX_UINT32): (text: string) => number {
  return (text) => {
    const value = /^\d+$/.test(text) ? Number(text) : Number.NaN;
    if (!(value >= least && value <= most)) refuse(`write a whole number from ${least} to ${most}`);
    return value;
  };
}

export const parseCount = wholeNumber(0);

export function parseNumber(text: string): number {
  const value = DECIMAL.test(text) ? Number(text) : Number.NaN;
  if (!Number.isFinite(value)) refuse("write a number, such as 10 or 0.5");
  return value;
}

/** Turns what a parser throws into a refusal of the option. */
export function checked<T>(parse: (text: string) => T): (text: string) => T {
  return (text) => {
    try {
      return parse(text);
    } catch (error) {
      return refuse((error as Error).message.replace(/^".*" is not/, "it is not"));
    }
  };
}

/** An empty name is what an unset shell variable gives, and must not pass for "no filter". */
export function parseName(text: string): string {
  if (text.trim() === "") refuse("it cannot be empty");
  return text;
}

/** For an option that may be repeated. */
export function collect(text: string, earlier: string[] = []): string[] {
  return [...earlier, parseName(text)];
}

/** For an option that may be repeated, or given a list with commas. */
export function collectList(text: string, earlier: string[] = []): string[] {
  return [...earlier, ...text.split(",").map((item) => parseName(item.trim()))];
}

/** For a repeated `KEY=VALUE`. The value may hold `=` and commas, and the last one given for a key stands. */
export function pairsOf<T>(parseValue: (text: string) => T) {
  return (text: string, earlier: Record<string, T> = {}): Record<string, T> => {
    const at = text.indexOf("=");
    if (at < 1) refuse("write it as KEY=VALUE");
    return { ...earlier, [text.slice(0, at)]: parseValue(text.slice(at + 1)) };
  };
}

export const collectPairs = pairsOf((text) => text);
export const collectQuantities = pairsOf(parseQuantityText);
