import { quoted } from "../refusal.js";
import type { Requirement } from "./jobspec.js";

/** A subsystem's vertex, as seen from a resource that it is attached to. */
export interface Attachment {
  readonly subsystem: string;
  readonly fields: Readonly<Record<string, string>>;
}

const VERSION = /^v?(\d+(?:\.\d+)*)(?:-([\w.-]+))?(?:\+[\w.-]+)?$/i;

export function isVersion(text: string): boolean {
  return VERSION.test(text);
}

function compareIdentifiers(a: string, b: string): number {
  const [aIsNumber, bIsNumber] = [/^\d+$/.test(a), /^\d+$/.test(b)];
  if (aIsNumber && bIsNumber) return Number(BigInt(a) - BigInt(b));
  if (aIsNumber !== bIsNumber) return aIsNumber ? -1 : 1;
  return a === b ? 0 : a < b ? -1 : 1;
}

/** `filler` stands in for the parts that the shorter lacks. Without one, the shorter is less. */
function compareDotted(a: string, b: string, filler?: string): number {
  const [left, right] = [a.split("."), b.split(".")];
  for (let index = 0; index < Math.max(left.length, right.length); index++) {
    const [x, y] = [left[index] ?? filler, right[index] ?? filler];
    const order = x === undefined ? -1 : y === undefined ? 1 : compareIdentifiers(x, y);
    if (order !== 0) return order;
  }
  return 0;
}

/** In the order of semantic versions, with any number of parts. */
export function compareVersions(a: string, b: string): number {
  const [, aRelease = "", aPre] = VERSION.exec(a) ?? [];
  const [, bRelease = "", bPre] = VERSION.exec(b) ?? [];
  const order = compareDotted(aRelease, bRelease, "0");
  if (order !== 0 || aPre === bPre) return order;
  return aPre === undefined ? 1 : bPre === undefined ? -1 : compareDotted(aPre, bPre);
}

function passes({ subsystem, fields }: Attachment, requirement: Requirement): boolean {
  const { field, match, min, max } = requirement;
  if (subsystem !== requirement.subsystem) return false;
  if (field === undefined) return true;
  const value = Object.hasOwn(fields, field) ? fields[field] : undefined;
  if (value === undefined || (match !== undefined && value !== match)) return false;
  if (min === undefined && max === undefined) return true;
  return (
    isVersion(value) && compareVersions(value, min ?? value) >= 0 && compareVersions(value, max ?? value) <= 0
  );
}

export function firstUnmet(
  requires: readonly Requirement[],
  attached: readonly Attachment[],
): Requirement | undefined {
  return requires.find((requirement) => !attached.some((each) => passes(each, requirement)));
}

export function describeRequirement({ subsystem, field, match, min, max }: Requirement): string {
  const tests = [match !== undefined && `= ${quoted(match)}`, min && `from ${min}`, max && `up to ${max}`];
  const test = field === undefined ? "" : `${[quoted(field), ...tests.filter(Boolean)].join(" ")} in `;
  return `${test}subsystem ${quoted(subsystem)}`;
}
