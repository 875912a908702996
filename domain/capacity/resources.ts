import { invalid, quoted } from "../refusal.js";
import { formatQuantity, fromMillis, parseQuantity, QUANTITY_HINT, toMillis } from "./quantity.js";

export const CPU = "cpu";
export const MEMORY = "memory";
export const STORAGE = "ephemeral-storage";
export const GPU = "nvidia.com/gpu";
export const AMD_GPU = "amd.com/gpu";

export function isInBytes(name: string): boolean {
  return name === MEMORY || name === STORAGE || name.startsWith("hugepages-");
}

/** A resource that Kubernetes itself does not define, such as a GPU. */
export function isExtended(name: string): boolean {
  return name.includes("/") && !name.includes("kubernetes.io/");
}

/** Amounts by resource name, in thousandths. A resource that is absent is 0. */
export type Resources = ReadonlyMap<string, bigint>;
export type Tally = Map<string, bigint>;

const RESOURCE_NAME = /^[A-Za-z0-9][A-Za-z0-9._/-]{0,252}$/;

/** Most jobs ask for the same few amounts. */
const parsed = new Map<string, bigint>();
const MAX_PARSED = 1_000;

function parseMillis(text: string, path: string): bigint {
  const quantity = parseQuantity(text);
  if (!quantity) throw invalid(path, `${quoted(text)} is not a quantity: ${QUANTITY_HINT}`);
  if (quantity.nanos < 0n) throw invalid(path, `${quoted(text)} is negative`);
  if (parsed.size >= MAX_PARSED) parsed.clear();
  const millis = toMillis(quantity);
  parsed.set(text, millis);
  return millis;
}

/** `path` names the map in the refusal of a bad name or amount. */
export function parseResources(quantities: Readonly<Record<string, string>>, path: string): Tally {
  const resources: Tally = new Map();
  for (const [name, text] of Object.entries(quantities)) {
    if (!RESOURCE_NAME.test(name)) throw invalid(path, `${quoted(name)} is not a resource name`);
    const millis = parsed.get(text) ?? parseMillis(text, `${path}.${name}`);
    if (millis > 0n) resources.set(name, millis);
  }
  return resources;
}

/** The shorter of the decimal and binary spellings; CPUs are always decimal. */
export function formatAmount(name: string, millis: bigint): string {
  const decimal = formatQuantity(fromMillis(millis, "decimal"));
  const binary = formatQuantity(fromMillis(millis, "binary"));
  return name !== CPU && binary.length <= decimal.length ? binary : decimal;
}

export function formatResources(resources: Resources): Record<string, string> {
  return Object.fromEntries([...resources].map(([name, millis]) => [name, formatAmount(name, millis)]));
}

export function amountOf(resources: Resources, name: string): bigint {
  return resources.get(name) ?? 0n;
}

export function add(tally: Tally, resources: Resources): void {
  for (const [name, millis] of resources) tally.set(name, amountOf(tally, name) + millis);
}

export function subtract(tally: Tally, resources: Resources): void {
  for (const [name, millis] of resources) {
    const left = amountOf(tally, name) - millis;
    if (left === 0n) tally.delete(name);
    else tally.set(name, left);
  }
}

export function times(resources: Resources, count: number): Resources {
  return count === 1
    ? resources
    : new Map([...resources].map(([name, each]) => [name, each * BigInt(count)]));
}

export function fitsIn(wanted: Resources, offered: Resources): boolean {
  for (const [name, millis] of wanted) if (millis > amountOf(offered, name)) return false;
  return true;
}
